from memtax.cli import main

main()

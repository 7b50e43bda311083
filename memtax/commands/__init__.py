"""What each command that works on a config does. `cli` reads their arguments and prints their answers."""

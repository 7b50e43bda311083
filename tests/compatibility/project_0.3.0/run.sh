cp made.mp4 "$1"

def fade(frame, level):
    return frame.clip(level, 255 - level)

def mae(frame, truth):
    return abs(frame.astype(int) - truth).mean()

extra: 2

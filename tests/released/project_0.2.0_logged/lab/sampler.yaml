level: 30

level: 20

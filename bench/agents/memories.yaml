store:
  index: {embed: "./words.py:embed", dims: 384, fields: [text]}

"""The workers of `runstead dev` and of `runstead.testing`. `runstead serve worker` imports nothing of this package."""

"""Does the same run happen again?"""

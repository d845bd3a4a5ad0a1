"""Is one run really better than another, on the same items?"""

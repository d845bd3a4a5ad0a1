"""A leaderboard, and how much of its order is arbitrary."""

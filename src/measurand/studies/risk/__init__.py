"""What probability does a model give each row of a table, and how good are those?"""

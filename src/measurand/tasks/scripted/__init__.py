"""Users' tables of conversations, tools and checks. docs/conversations.md describes the layouts."""

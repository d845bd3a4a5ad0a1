"""Users' tables and documents, and other tools' results."""

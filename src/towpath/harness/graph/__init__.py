"""Entities and what links them: a view of the knowledge topic in Neo4j."""

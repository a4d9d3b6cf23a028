# Starts a local Neo4j. For your own, write {url: "neo4j+s://HOST", username: NAME, password: "${NEO4J_PASSWORD}"}.
neo4j: {}

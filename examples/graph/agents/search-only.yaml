name: search-only
description: The same agent without the graph, for comparison.
knowledge: [platform]
retrieval: {graph: false}

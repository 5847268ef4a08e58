"""The SQLite database of a state directory: schema, connections and all named queries."""

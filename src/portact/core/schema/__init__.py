"""JSON Schema: reading what authors publish, and writing what frameworks can carry."""

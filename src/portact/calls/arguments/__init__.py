"""From what a model sent to what a function takes: parse, repair, validate.

Start at `Parameters.bind` in `parameters`. It parses the payload (`portact.schema.payload`), replaces
handles by their values (`handles`), repairs wrongly encoded values (`repair`), and validates: with Pydantic
for a signature (`typed`), or with jsonschema for a raw schema (`declared`). `faults` words what is wrong as
an `InvalidArguments` error, which the call path returns to the model as a failed result.
"""

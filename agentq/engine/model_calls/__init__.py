"""One call to a model: admitted, made directly or through a Message Batch, billed and recorded."""

"""`faceflow view`: a store in the browser. It writes nothing, loads no model and runs no code from the store."""

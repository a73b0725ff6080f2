"""The trusted process that holds the secret, the inputs, the answers and the clocks."""

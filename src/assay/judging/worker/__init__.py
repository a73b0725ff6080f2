"""The sandboxed process that runs user code. It is untrusted once a candidate has loaded."""

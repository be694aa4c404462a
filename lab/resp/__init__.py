"""RESP, the protocol of Valkey and Redis: bytes to frames and back, with no sockets."""

"""The stated limits on input, set above real use."""

MAX_BODY_BYTES = 8 * 1024 * 1024
MAX_GATEWAY_BODY_BYTES = 50 * 1024 * 1024
"""With pictures and files in base64. The rest of the body stays within MAX_BODY_BYTES."""
MAX_UPLOAD_BYTES = 16 * 1024 * 1024
MAX_MESSAGE_CHARS = 256_000
MAX_HISTORY_MESSAGES = 2_000
MAX_NESTING = 64
MAX_ID_CHARS = 200

MAX_DOCUMENT_BYTES = 50 * 1024 * 1024
MAX_DOCUMENT_PASSAGES = 100_000
MAX_DOCUMENT_PAGES = 5_000
MAX_READING_BYTES = 1024 * 1024 * 1024
"""The memory of the process that reads a document, where a small file may unpack into a huge one."""
MAX_READING_SECONDS = 900

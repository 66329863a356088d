"""An HTTP server on loopback, for the stand-ins of forges."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


class Server:
    """A subclass's `respond(request)` gives the status, headers and bytes of the answer, or None to drop the line."""

    def __init__(self):
        respond = self.respond

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                response = respond(self)
                if response is None:
                    return
                status, headers, data = response
                self.send_response(status)
                for name, value in {**headers, "Content-Length": len(data)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

            def log_message(self, *_):
                pass

        self.server = HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

"""A connection whose disconnect call races with the shutdown of its event loop.

Modelled on https://github.com/zigpy/bellows/issues/745
"""

import asyncio
import threading
import time


class Connection:
    """Runs a transport on an event loop in a worker thread."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.connected = True
        self.connection_lost = threading.Event()
        self.thread = threading.Thread(target=self.run_loop)
        self.thread.start()

    def run_loop(self) -> None:
        self.loop.call_later(0.005, self.handle_connection_loss)  # Simulated peer reset.
        self.loop.run_forever()
        self.loop.close()

    def handle_connection_loss(self) -> None:
        self.loop.stop()
        self.connection_lost.set()

    async def close_transport(self) -> None:
        self.connected = False

    def disconnect_transport(self) -> None:
        if not self.loop.is_closed():
            asyncio.run_coroutine_threadsafe(self.close_transport(), self.loop).result()


def main() -> None:
    connection = Connection()
    connection.connection_lost.wait()
    time.sleep(0.015)  # Simulated write of the session state.
    connection.disconnect_transport()
    connection.thread.join()


if __name__ == "__main__":
    main()

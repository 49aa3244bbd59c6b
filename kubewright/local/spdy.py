"""As much of SPDY/3.1 as the simulated node needs. An API server speaks it to a kubelet for exec."""

import asyncio
import struct
import zlib

_CONTROL = 0x8003_0000  # the control bit and the version; the frame's type follows
_SYN_STREAM, _SYN_REPLY, _PING = 1, 2, 6
_FIN = 1
_NO_HEADERS = bytes(4)
_CHUNK = 32 * 1024


class Session:
    """The server's side of a connection. Streams are told apart by their order, so headers are not read."""

    def __init__(self, reader: asyncio.StreamReader, transport: asyncio.Transport) -> None:
        self._reader = reader
        self._transport = transport
        self._headers = zlib.compressobj()
        self._streams: list[int] = []
        self._received: dict[int, bytearray] = {}
        self._finished: set[int] = set()

    async def accept(self, count: int) -> list[int]:
        """The first streams that the client opens."""
        while len(self._streams) < count:
            await self._read_frame()
        return self._streams[:count]

    async def read_all(self, stream: int) -> bytes:
        while stream not in self._finished:
            await self._read_frame()
        return bytes(self._received[stream])

    def send_all(self, stream: int, data: bytes) -> None:
        """Send the stream's whole content, and end it."""
        for start in range(0, len(data), _CHUNK):
            self._send(stream, 0, data[start : start + _CHUNK])
        self._send(stream, _FIN, b"")

    async def wait_closed(self) -> None:
        while await self._reader.read(_CHUNK):
            pass

    async def _read_frame(self) -> None:
        head, flags_and_length = struct.unpack("!II", await self._reader.readexactly(8))
        payload = await self._reader.readexactly(flags_and_length & 0xFF_FFFF)
        if head == _CONTROL | _SYN_STREAM:
            stream = int.from_bytes(payload[:4])
            self._streams.append(stream)
            self._received[stream] = bytearray()
            headers = self._headers.compress(_NO_HEADERS) + self._headers.flush(zlib.Z_SYNC_FLUSH)
            self._send(_CONTROL | _SYN_REPLY, 0, payload[:4] + headers)
        elif head == _CONTROL | _PING:
            self._send(head, 0, payload)
        elif head in self._received:
            self._received[head] += payload
            if flags_and_length >> 24 & _FIN:
                self._finished.add(head)

    def _send(self, head: int, flags: int, payload: bytes) -> None:
        self._transport.write(struct.pack("!II", head, flags << 24 | len(payload)) + payload)

"""XMP packets, edited as text so that everything else in them stays byte for byte."""

import html
import re

NAMESPACE = b"https://github.com/suhas-srinath/undive/"
EMPTY = (
    b'<?xpacket begin="\xef\xbb\xbf" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
    b'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"></rdf:RDF></x:xmpmeta><?xpacket end="w"?>'
)
OUR_DESCRIPTION = b'<rdf:Description rdf:about="%s" xmlns:undive="' + NAMESPACE + b'"%s/>'
ABOUT = re.compile(rb"""rdf:about=["']([^"']*)""")


def pattern(names: bytes) -> re.Pattern[bytes]:
    """Properties with these names, as attributes or as elements: editors turn the one into the other."""
    attribute = rb"""\s(?:%s)\s*=\s*(?P<quote>["'])(?P<value>.*?)(?P=quote)""" % names
    element = rb"<(?P<name>%s)(?:\s[^>]*?)?(?:/>|>(?P<content>.*?)</(?P=name)>)" % names
    return re.compile(attribute + b"|" + element, re.DOTALL)


RECORD = pattern(b"undive:Record")
EXTENSION = pattern(b"xmpNote:HasExtendedXMP")
# Thumbnails, and pointers to what follows the picture: a gain map or a motion clip.
STALE = pattern(
    rb"x[ma]p:Thumbnails|G?Container:Directory|xmlns:hdrgm|(?:hdrgm:|HDRGainMap:|G?Camera:M(?:otionPhoto|icroVideo))\w*"
)
NOTE = b'<rdf:Description rdf:about="" xmlns:xmpNote="http://ns.adobe.com/xmp/note/" xmpNote:HasExtendedXMP="%s"/>'


def value(packet: bytes, wanted: re.Pattern[bytes]) -> str:
    found = wanted.search(packet)
    return html.unescape((found["value"] or found["content"] or b"").decode(errors="replace")) if found else ""


def with_description(packet: bytes, description: bytes) -> bytes:
    if b"</rdf:RDF>" not in packet:  # then it describes nothing
        packet = EMPTY
    return packet.replace(b"</rdf:RDF>", description + b"</rdf:RDF>", 1)


def with_record(packet: bytes, record: str) -> bytes:
    """The packet with `record` in place of any earlier one."""
    subject = about[1] if (about := ABOUT.search(packet)) else b""  # all descriptions must name the same one
    packet = RECORD.sub(b"", packet).replace(OUR_DESCRIPTION % (subject, b""), b"")
    if not record:
        return packet
    ours = OUR_DESCRIPTION % (subject, b' undive:Record="%s"' % html.escape(record).encode("ascii"))
    return with_description(packet, ours)

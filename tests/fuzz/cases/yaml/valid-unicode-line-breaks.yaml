qconfig: {"a\u2028b\x85": "\x9f\uFFFF"}

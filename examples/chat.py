"""Chats with a decoder. usage: chat.py MODEL TOKENIZER_FOLDER"""

import sys

import fxq
from transformers import AutoTokenizer

MOST_TOKENS = 256  # in a reply

tokenizer = AutoTokenizer.from_pretrained(sys.argv[2])
session = fxq.load(sys.argv[1]).compile().session()
messages: list[dict[str, str]] = []
cached: list[int] = []
for line in sys.stdin:
    messages.append({"role": "user", "content": line.strip()})
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    tokens = tokenizer.encode(prompt, add_special_tokens=False)
    while cached != tokens[: len(cached)]:  # a reply's text may be cut into other tokens now
        cached.pop()
    session.truncate(len(cached))
    start = len(tokens)
    while len(tokens) < start + MOST_TOKENS and tokens[-1] != tokenizer.eos_token_id:
        (logits,) = session.run([tokens[session.length :]])
        tokens.append(int(logits[0, -1].argmax()))
    cached = tokens[: session.length]
    reply = tokenizer.decode(tokens[start:], skip_special_tokens=True)
    messages.append({"role": "assistant", "content": reply})
    print(reply, flush=True)

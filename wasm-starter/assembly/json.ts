// Reads JSON where it lies, so that only what is asked for is decoded. The host's is always valid.

const QUOTE: u8 = 0x22;
const BACKSLASH: u8 = 0x5c;
const COMMA: u8 = 0x2c;
const OPEN_LIST: u8 = 0x5b;
const CLOSE_LIST: u8 = 0x5d;
const OPEN_OBJECT: u8 = 0x7b;
const CLOSE_OBJECT: u8 = 0x7d;
const SPACE: u8 = 0x20;
const LAST_ASCII: u8 = 0x7f;

/** A value, or the lack of one. What is missing reads as empty, false or NaN. */
export class Json {
  constructor(
    private start: usize,
    private end: usize,
  ) {}

  get exists(): bool {
    return this.start < this.end && !this.opensWith(0x6e);
  }

  get isTrue(): bool {
    return this.opensWith(0x74);
  }

  get number(): f64 {
    return parseFloat(this.raw);
  }

  /** As JSON. */
  get raw(): string {
    return String.UTF8.decodeUnsafe(this.start, this.end - this.start);
  }

  /** A string's text, and any other value's JSON. */
  get text(): string {
    if (!this.opensWith(QUOTE)) return this.exists ? this.raw : "";
    const escaped = String.UTF8.decodeUnsafe(this.start + 1, this.end - this.start - 2);
    return escaped.includes("\\") ? withoutEscapes(escaped) : escaped;
  }

  get items(): Json[] {
    return this.opensWith(OPEN_LIST) ? this.parts() : [];
  }

  get texts(): string[] {
    return this.items.map<string>((item: Json): string => item.text);
  }

  /** Whether a list holds this string. It decodes nothing, so it is quicker than `texts`. */
  includes(text: string): bool {
    if (!this.opensWith(OPEN_LIST)) return false;
    for (let at = skipSpace(this.start + 1); at < this.end - 1; ) {
      const end = endOfValue(at);
      if (isText(at, end, text)) return true;
      at = this.after(end);
    }
    return false;
  }

  /** Of two members with one name this is the last, as it is for the tools that will read them. */
  get(name: string): Json {
    const parts = this.opensWith(OPEN_OBJECT) ? this.parts() : [];
    for (let key = parts.length - 2; key >= 0; key -= 2) {
      if (isText(parts[key].start, parts[key].end, name)) return parts[key + 1];
    }
    return new Json(0, 0);
  }

  private opensWith(byte: u8): bool {
    return this.start < this.end && load<u8>(this.start) === byte;
  }

  /** A list's items, or an object's keys and values in turn. */
  private parts(): Json[] {
    const parts: Json[] = [];
    for (let at = skipSpace(this.start + 1); at < this.end - 1; ) {
      const end = endOfValue(at);
      parts.push(new Json(at, end));
      at = this.after(end);
    }
    return parts;
  }

  /** Where the part after the one that ends at `end` begins. */
  private after(end: usize): usize {
    const mark = skipSpace(end);
    return mark < this.end - 1 ? skipSpace(mark + 1) : mark;
  }
}

function isText(start: usize, end: usize, text: string): bool {
  if (load<u8>(start) !== QUOTE) return false;
  const length = i32(end - start - 2);
  for (let at = 0; at < length; at++) {
    const byte = load<u8>(start + 1 + at);
    if (byte === BACKSLASH || byte > LAST_ASCII) return new Json(start, end).text === text;
    if (i32(byte) !== text.charCodeAt(at)) return false;
  }
  return length === text.length;
}

function skipSpace(start: usize): usize {
  let at = start;
  while (load<u8>(at) <= SPACE) at++;
  return at;
}

function endOfValue(start: usize): usize {
  let at = start;
  let depth = 0;
  do {
    const byte = load<u8>(at++);
    if (byte === QUOTE) {
      while (load<u8>(at) !== QUOTE) at += load<u8>(at) === BACKSLASH ? 2 : 1;
      at++;
    } else if (byte === OPEN_LIST || byte === OPEN_OBJECT) {
      depth++;
    } else if (byte === CLOSE_LIST || byte === CLOSE_OBJECT) {
      depth--;
    } else if (depth === 0) {
      while (!endsWord(load<u8>(at))) at++;
    }
  } while (depth > 0);
  return at;
}

function endsWord(byte: u8): bool {
  return byte <= SPACE || byte === COMMA || byte === CLOSE_LIST || byte === CLOSE_OBJECT;
}

function withoutEscapes(escaped: string): string {
  const units = new StaticArray<u16>(escaped.length);
  let length = 0;
  for (let at = 0; at < escaped.length; at++) {
    let unit = escaped.charCodeAt(at);
    if (unit === BACKSLASH) {
      const letter = escaped.charAt(++at);
      const control = "bfnrt".indexOf(letter);
      unit = control < 0 ? letter.charCodeAt(0) : "\b\f\n\r\t".charCodeAt(control);
      if (letter === "u") {
        unit = i32.parse(escaped.substring(at + 1, at + 5), 16);
        at += 4;
      }
    }
    units[length++] = u16(unit);
  }
  return String.UTF16.decodeUnsafe(changetype<usize>(units), 2 * length);
}

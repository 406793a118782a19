//! Tells a client that does not speak HTTP why it is refused, in a form that it prints.

/// A Postgres client asks for encryption with one of these before it logs in.
const POSTGRES_TLS: &[u8] = b"\0\0\0\x08\x04\xd2\x16\x2f";
const POSTGRES_GSS: &[u8] = b"\0\0\0\x08\x04\xd2\x16\x30";
/// OpenSSH and MySQL's client print little more than this.
const MESSAGE_BYTES: usize = 500;

/// What to send a client that is refused.
#[derive(Debug, PartialEq, Eq)]
pub enum Rejoinder {
    /// Send these bytes, and close.
    Last(Vec<u8>),
    /// Send these bytes in answer to all that the client has said, and listen again.
    Interim(&'static [u8]),
}

/// Answers a client whose first bytes are `opening`. Returns `None` for an unknown protocol.
pub fn rejoinder(opening: &[u8], message: &str) -> Option<Rejoinder> {
    // A line break or a NUL would end the message early, and let the rest pose as another.
    let message = message.replace(char::is_control, " ");
    let short = &message.as_bytes()[..message.floor_char_boundary(MESSAGE_BYTES)];
    Some(match opening {
        POSTGRES_TLS => Rejoinder::Interim(b"S"),
        POSTGRES_GSS => Rejoinder::Interim(b"N"),
        [0, 0, _, _, 0, 3, ..] => Rejoinder::Last(postgres_error(&message)),
        [b'S', b'S', b'H', b'-', ..] => Rejoinder::Last(ssh_disconnect(short)),
        [b'*', b'1'..=b'9', ..] => Rejoinder::Last(format!("-ERR {message}\r\n").into_bytes()),
        // Of the clients that wait for a greeting, MySQL's are the ones whose arguments show actions.
        [] => Rejoinder::Last(mysql_error(short)),
        _ => return None,
    })
}

/// An `ErrorResponse`, with the code for a rejected connection.
fn postgres_error(message: &str) -> Vec<u8> {
    let fields = format!("SFATAL\0VFATAL\0C08004\0M{message}\0\0");
    [b"E", &length(fields.len() + 4)[..], fields.as_bytes()].concat()
}

/// The server's version, and `SSH_MSG_DISCONNECT` with the reason "host not allowed to connect".
fn ssh_disconnect(message: &[u8]) -> Vec<u8> {
    let payload = [&[1, 0, 0, 0, 1], &length(message.len())[..], message, &length(0)].concat();
    // A packet fills whole blocks of 8 bytes, with at least 4 bytes of padding.
    let padding = 4 + (8 - (5 + payload.len() + 4) % 8) % 8;
    let head = [&length(1 + payload.len() + padding)[..], &[padding as u8]].concat();
    [&b"SSH-2.0-intutic\r\n"[..], &head, &payload, &vec![0; padding]].concat()
}

/// An error packet in place of the greeting, with the code for a host that may not connect.
fn mysql_error(message: &[u8]) -> Vec<u8> {
    let payload = [&[0xff], &1130_u16.to_le_bytes()[..], message].concat();
    // The length has three bytes, and the fourth is the packet's number.
    [&(payload.len() as u32).to_le_bytes()[..], &payload].concat()
}

fn length(bytes: usize) -> [u8; 4] {
    (bytes as u32).to_be_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn last(opening: &[u8], message: &str) -> Vec<u8> {
        match rejoinder(opening, message) {
            Some(Rejoinder::Last(bytes)) => bytes,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn each_client_gets_one_error_in_its_own_framing() {
        assert_eq!(rejoinder(POSTGRES_TLS, ""), Some(Rejoinder::Interim(b"S")));
        let login = b"\0\0\0\x11\0\x03\0\0user\0me\0\0";
        assert_eq!(last(login, "a\0b"), b"E\0\0\0\x1fSFATAL\0VFATAL\0C08004\0Ma b\0\0");
        assert_eq!(last(b"*1\r\n$8\r\nFLUSHALL\r\n", "a\r\n+OK"), b"-ERR a  +OK\r\n");
        assert_eq!(last(b"", "no"), b"\x05\0\0\0\xff\x6a\x04no");
        assert_eq!(rejoinder(b"\x01hello", "no"), None);
    }

    #[test]
    fn an_ssh_packet_fills_whole_blocks_whatever_its_message() {
        for bytes in 0..16 {
            let sent = last(b"SSH-2.0-OpenSSH\r\n", &"x".repeat(bytes));
            let packet = sent.strip_prefix(b"SSH-2.0-intutic\r\n").unwrap();
            assert_eq!((packet.len() % 8, &packet[..4]), (0, &length(packet.len() - 4)[..]));
            assert!((4..12).contains(&packet[4]));
        }
    }
}

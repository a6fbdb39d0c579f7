//! Zigzag variable-length integers, as Avro and the frame write them.

/// Takes one from the front of `bytes`. `None` if it is cut off or has more than 64 bits.
#[inline]
pub fn read(bytes: &mut &[u8]) -> Option<i64> {
    let mut zigzag = 0u64;
    for (at, &byte) in bytes.iter().take(10).enumerate() {
        zigzag |= u64::from(byte & 0x7f) << (7 * at);
        if byte < 0x80 {
            *bytes = &bytes[at + 1..];
            return (at < 9 || byte <= 1).then_some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
    }
    None
}

pub fn write(out: &mut Vec<u8>, number: i64) {
    let mut zigzag = ((number << 1) ^ (number >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

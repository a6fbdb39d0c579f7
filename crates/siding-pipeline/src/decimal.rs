//! Decimal numbers as text, never through a float.

/// The most digits that a decimal may have on either side of its point.
pub const MAX_DIGITS: usize = 300;

/// The integer `text × 10^scale`, as a sign and digits with no leading zero. `None` if that would lose a digit.
pub fn unscaled(text: &str, scale: usize) -> Option<String> {
    let (sign, text) = text.strip_prefix('-').map_or(("", text), |rest| ("-", rest));
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    if whole.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let exponent = i64::from(exponent.parse::<i32>().ok()?);
    let significant = digits.trim_end_matches('0');
    let zeros = exponent + scale as i64 - fraction.len() as i64 + (digits.len() - significant.len()) as i64;
    let significant = significant.trim_start_matches('0');
    if significant.is_empty() {
        return Some("0".to_owned());
    }
    let zeros = usize::try_from(zeros).ok().filter(|zeros| zeros + significant.len() <= 2 * MAX_DIGITS)?;
    Some([sign, significant, &"0".repeat(zeros)].concat())
}

/// An integer in any of JSON's spellings, such as `100`, `100.0` or `1e2`.
#[inline]
pub fn integer(text: &str) -> Option<i64> {
    text.parse().ok().or_else(|| unscaled(text, 0)?.parse().ok())
}

/// Appends `unscaled / 10^scale` with exactly `scale` digits after the point.
pub fn write(out: &mut Vec<u8>, unscaled: &str, scale: usize) {
    let digits = unscaled.trim_start_matches('-');
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    out.extend_from_slice(&unscaled.as_bytes()[..unscaled.len() - digits.len()]);
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole.as_bytes() });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction.as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn no_digit_is_ever_rounded_away() {
        for (text, expected) in [("12.3", "1230"), ("-0.05", "-5"), ("1.2300", "123"), ("1E-2", "1"), ("-0.0", "0")] {
            assert_eq!(unscaled(text, 2).as_deref(), Some(expected), "{text}");
        }
        for text in ["0.001", "1e-3", "1e999999999", "1e99999999999", "", "-", ".5", "1.2.3", "NaN", "0e"] {
            assert_eq!(unscaled(text, 2), None, "{text}");
        }
        assert_eq!([integer("1e2"), integer("1.5"), integer("9223372036854775808")], [Some(100), None, None]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(300))]

        #[test]
        fn what_is_written_reads_back(number in prop_oneof![-200..200i128, any::<i128>()], scale in 0..45usize) {
            let mut text = Vec::new();
            write(&mut text, &number.to_string(), scale);
            prop_assert!(siding_core::diagnosis::is_json(&text));
            prop_assert_eq!(unscaled(str::from_utf8(&text).unwrap(), scale), Some(number.to_string()));
        }
    }
}

//! Numbers as people and spreadsheets spell them. An error finishes a sentence about the text.

use std::borrow::Cow;

use serde::Deserialize;

const NOT_A_NUMBER: &str = "is not a number";
const AMBIGUOUS: &str = "may hold a decimal mark or a thousands separator; give the field the file's decimal mark, as `decimal: \".\"` or `decimal: \",\"`";

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub(super) enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

/// The int that the last `length` bytes spell, if they are up to 16 digits. Reading whole words that
/// end there needs no branch on the length, which would be mispredicted.
#[inline(always)]
pub(super) fn last_digits(bytes: &[u8], length: usize) -> Option<i64> {
    const ONES: u64 = u64::MAX / 0xff;
    let of_word = |word: &[u8; 8], length: usize| {
        let digits = (u64::from_le_bytes(*word) ^ (ONES * 0x30)) & (u64::MAX << (64 - 8 * length));
        let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
        ((digits | digits.wrapping_add(ONES * 6)) & (ONES * 0xf0) == 0)
            .then_some(fours.wrapping_mul(10_000 << 32 | 1) >> 32)
    };
    let (rest, low) = bytes.split_last_chunk()?;
    let int = match length {
        1..=8 => of_word(low, length)?,
        9..=16 => of_word(rest.last_chunk()?, length - 8)? * 100_000_000 + of_word(low, 8)?,
        _ => return None,
    };
    Some(int.cast_signed())
}

#[inline]
pub(super) fn int(text: &str, mark: Option<DecimalMark>) -> Result<i64, &'static str> {
    if let Ok(int) = text.parse() {
        return Ok(int);
    }
    let with = |mark| match shift(&plain(text, mark)?, 0)? {
        (int, true) => Ok(int),
        (_, false) => Err("is not a whole number"),
    };
    match mark
        .map_or_else(|| (with(DecimalMark::Point), with(DecimalMark::Comma)), |mark| (with(mark), Err(NOT_A_NUMBER)))
    {
        // In an int, `25,000` is thousands, but `25.000` is as likely a whole float.
        (Ok(one), Ok(other)) if one != other && !text.contains(',') => Err(AMBIGUOUS),
        // With a point, it is more likely a fraction in the wrong column.
        (Err("is not a whole number"), Ok(_)) => Err(AMBIGUOUS),
        (Ok(int), _) | (_, Ok(int)) => Ok(int),
        (Err(NOT_A_NUMBER), Err(cause)) | (Err(cause), _) => Err(cause),
    }
}

#[inline]
pub(super) fn float(text: &str, mark: Option<DecimalMark>) -> Result<f64, &'static str> {
    match text.parse() {
        Ok(float) if mark != Some(DecimalMark::Comma) => Ok(float),
        _ => unambiguous(text, mark)?.parse().map_err(|_| NOT_A_NUMBER),
    }
}

/// The number times ten to the power of `digits`, exactly, without what is left after the mark.
pub(super) fn scaled(text: &str, mark: Option<DecimalMark>, digits: i32) -> Result<i64, &'static str> {
    if let Some(scaled) = text.parse::<i64>().ok().and_then(|int| int.checked_mul(10_i64.pow(digits.unsigned_abs()))) {
        return Ok(scaled);
    }
    Ok(shift(&unambiguous(text, mark)?, digits)?.0)
}

/// With no mark given, a point is the decimal mark wherever it can be.
fn unambiguous(text: &str, mark: Option<DecimalMark>) -> Result<Cow<'_, str>, &'static str> {
    if let Some(mark) = mark {
        return plain(text, mark);
    }
    match (plain(text, DecimalMark::Point), plain(text, DecimalMark::Comma)) {
        (Ok(one), Ok(other)) if one != other && text.contains(',') => Err(AMBIGUOUS),
        (one, other) => one.or(other),
    }
}

/// The number with a point for its mark, and with no separators between its thousands.
fn plain(text: &str, mark: DecimalMark) -> Result<Cow<'_, str>, &'static str> {
    let (mark, other) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let is_separator = |c: char| c == other || c == '\'' || c == '’' || c.is_whitespace();
    if mark == '.' && text.is_ascii() && !text.contains(is_separator) && text.matches('.').count() <= 1 {
        return Ok(Cow::Borrowed(text));
    }
    let unsigned = text.strip_prefix(['-', '−', '+']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once(mark).unwrap_or((unsigned, "0"));
    let groups: Vec<&str> = whole.split(is_separator).collect();
    let is_grouped = (1..=3).contains(&groups[0].len())
        && !groups[0].starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    if (groups.len() > 1 && !is_grouped) || unsigned.is_empty() || fraction.contains([mark, other]) {
        return Err(NOT_A_NUMBER);
    }
    let sign = if text.starts_with(['-', '−']) { "-" } else { "" };
    let fraction = if unsigned.contains(mark) { format!(".{fraction}") } else { String::new() };
    Ok(Cow::Owned(format!("{sign}{}{fraction}", groups.concat())))
}

/// A plain number times ten to the power of `digits`, and whether that is all of it. It uses no
/// float, which would round a large one.
fn shift(plain: &str, digits: i32) -> Result<(i64, bool), &'static str> {
    const TOO_LARGE: &str = "does not fit in 64 bits";
    let (mantissa, exponent) = plain.split_once(['e', 'E']).unwrap_or((plain, "0"));
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let all_digits = || whole.bytes().chain(fraction.bytes());
    if all_digits().next().is_none() || !all_digits().all(|digit| digit.is_ascii_digit()) {
        return Err(NOT_A_NUMBER);
    }
    let exponent: i16 = exponent.parse().map_err(|_| NOT_A_NUMBER)?;
    let kept = usize::try_from(whole.len() as i64 + i64::from(exponent) + i64::from(digits)).unwrap_or(0);
    let sign = if mantissa.starts_with('-') { -1 } else { 1 };
    let mut padded = all_digits().chain(std::iter::repeat(b'0')).take(kept);
    let int = padded
        .try_fold(0_i64, |int, digit| int.checked_mul(10)?.checked_add(sign * i64::from(digit - b'0')))
        .ok_or(TOO_LARGE)?;
    Ok((int, all_digits().skip(kept).all(|digit| digit == b'0')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_digits_are_read_as_the_standard_library_reads_them() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let bytes: Vec<u8> =
                (0..20).map(|_| if random.u8(..12) == 0 { random.u8(..) } else { random.u8(b'0'..=b'9') }).collect();
            let last = &bytes[random.usize(4..=20)..];
            let expected = str::from_utf8(last)
                .ok()
                .filter(|_| last.iter().all(u8::is_ascii_digit))
                .and_then(|text| text.parse().ok());
            assert_eq!(last_digits(&bytes, last.len()), expected, "{last:?}");
        }
    }
}

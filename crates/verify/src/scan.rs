//! Searching short texts, where a call of `memchr` costs more than the search.

const BLOCK: usize = 16;

/// Where the first byte that `is_wanted` is.
#[inline(always)]
pub(crate) fn find_byte(text: &[u8], is_wanted: impl Fn(u8) -> bool + Copy) -> Option<usize> {
    let mut clear = 0;
    for block in text.as_chunks().0 {
        if has_any(block, is_wanted) {
            break;
        }
        clear += BLOCK;
    }
    // What is left over lies within the last block's worth.
    if text.len() - clear < BLOCK
        && let Some(last) = text.last_chunk()
        && !has_any(last, is_wanted)
    {
        return None;
    }
    let found = text[clear..].iter().position(|byte| is_wanted(*byte));
    found.map(|place| clear + place)
}

/// With no branch, so that the compiler turns it into vector instructions.
#[inline(always)]
fn has_any(block: &[u8; BLOCK], is_wanted: impl Fn(u8) -> bool) -> bool {
    let mut found = false;
    for byte in block {
        found |= is_wanted(*byte);
    }
    found
}

#[cfg(test)]
mod tests {
    use super::find_byte;

    #[test]
    fn the_first_is_found_at_every_place_in_every_length() {
        for length in 0..70 {
            let mut text = vec![0; length];
            assert_eq!(find_byte(&text, |byte| byte == 1), None);
            for place in 0..length {
                text.fill(0);
                text[place] = 1;
                assert_eq!(find_byte(&text, |byte| byte == 1), Some(place));
                text[place..].fill(1);
                assert_eq!(find_byte(&text, |byte| byte == 1), Some(place));
            }
        }
    }
}

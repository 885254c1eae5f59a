//! LZF decompression.

/// Three bytes of input stand for at most 264 of output.
pub const MAX_EXPANSION: usize = 88;

/// Replaces the contents of `out`. `None` unless `input` is well formed and stands for exactly `len` bytes.
pub fn decompress(mut input: &[u8], len: usize, out: &mut Vec<u8>) -> Option<()> {
    if len > input.len().saturating_mul(MAX_EXPANSION) {
        return None;
    }
    out.clear();
    out.reserve_exact(len);
    while let Some(control) = input.split_off_first().map(|&control| usize::from(control)) {
        let room = len - out.len();
        if control < 32 {
            out.extend_from_slice(input.split_off(..=control).filter(|literal| literal.len() <= room)?);
            continue;
        }
        let extra = if control >> 5 == 7 { usize::from(*input.split_off_first()?) } else { 0 };
        let mut wanted = Some((control >> 5) + extra + 2).filter(|&wanted| wanted <= room)?;
        let distance = ((control & 31) << 8 | usize::from(*input.split_off_first()?)) + 1;
        let start = out.len().checked_sub(distance)?;
        // A match may overlap its own output, which repeats the part that was already there.
        while wanted > 0 {
            let step = wanted.min(out.len() - start);
            out.extend_from_within(start..start + step);
            wanted -= step;
        }
    }
    (out.len() == len).then_some(())
}

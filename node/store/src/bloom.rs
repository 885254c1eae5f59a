//! Scalable Bloom filters. When the newest layer is full, a larger one with half its error rate is added, so the rates
//! of all the layers add up to less than the filter's.
//!
//! Which bits an item sets is part of the file format, and must be the same on every node: the hash has no secret.

use xxhash_rust::xxh3::xxh3_128;

use crate::collections::View;
use crate::memory::{Compaction, Progress, prefetch, prefetch_whole};
use crate::{Value, WrongType};

/// So that a DUMP payload fits in a request.
pub const MAX_BYTES: usize = 500 << 20;
/// Bounds the time that one item takes. It allows an error rate of about 1e-77 in a layer.
const MAX_PROBES: u64 = 256;
/// Each layer takes one probe more than the last.
pub const MAX_LAYERS: usize = MAX_PROBES as usize;
const FORMAT_VERSION: u64 = 1;
/// A filter aims a little below its rate, so that chance does not take it above.
const ONLY_LAYER_SHARE: f64 = 0.8;
const FIRST_LAYER_SHARE: f64 = ONLY_LAYER_SHARE / 2.0;

#[derive(Clone, Debug)]
pub struct Bloom {
    error_rate: f64,
    /// How many times more each layer holds than the one before. Zero if there is to be only one.
    expansion: u64,
    layers: Vec<Layer>,
}

#[derive(Clone, Debug)]
struct Layer {
    capacity: u64,
    items: u64,
    probes: u64,
    bits: Box<[u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It has reached its capacity, and was made not to grow.
    Full,
    /// It would pass its limit of size or of work for each item.
    TooLarge,
}

impl Layer {
    fn new(capacity: u64, error_rate: f64, most_bytes: usize) -> Result<Self, Refusal> {
        let probes = (-error_rate.log2()).round().max(1.0);
        let bits = -probes * capacity as f64 / (1.0 - error_rate.powf(1.0 / probes)).ln();
        let bytes = (bits / 64.0).ceil().max(1.0) * 8.0;
        if probes > MAX_PROBES as f64 || bytes > most_bytes as f64 {
            return Err(Refusal::TooLarge);
        }
        Ok(Self { capacity, items: 0, probes: probes as u64, bits: vec![0; bytes as usize].into() })
    }

    /// The byte and the mask of each of an item's bits.
    #[inline]
    fn places(&self, hash: u128) -> impl Iterator<Item = (usize, u8)> + use<> {
        let (start, step, bit_count) = (hash as u64, (hash >> 64) as u64 | 1, self.bits.len() as u128 * 8);
        (0..self.probes).map(move |probe| {
            // Evenly spaced bits would coincide too often in a small layer.
            let spaced = start.wrapping_add(probe.wrapping_mul(step));
            let mixed = (spaced ^ spaced >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let bit = ((u128::from(mixed) * bit_count) >> 64) as usize;
            (bit / 8, 1 << (bit % 8))
        })
    }

    #[inline]
    fn has(&self, hash: u128) -> bool {
        self.places(hash).all(|(at, mask)| self.bits[at] & mask != 0)
    }
}

impl Bloom {
    pub(crate) fn compact(&mut self, compaction: &mut Compaction) -> Progress {
        compaction.once(|compaction| compaction.vec(&mut self.layers))?;
        compaction.each(&mut self.layers, |compaction, layer| compaction.slice(&mut layer.bits))
    }

    /// The rate is between zero and one, and the capacity is not zero.
    pub fn new(error_rate: f64, capacity: u64, expansion: u64) -> Result<Self, Refusal> {
        let first = Layer::new(
            capacity,
            error_rate * if expansion == 0 { ONLY_LAYER_SHARE } else { FIRST_LAYER_SHARE },
            MAX_BYTES,
        )?;
        Ok(Self { error_rate, expansion, layers: vec![first] })
    }

    #[inline]
    pub fn open(value: Option<Value<'_>>) -> Result<Option<&Self>, WrongType> {
        value.map(|value| if let View::Bloom(filter) = value.view() { Ok(filter) } else { Err(WrongType) }).transpose()
    }

    pub fn footprint(&self) -> usize {
        self.layers.capacity() * size_of::<Layer>() + self.byte_len()
    }

    pub fn capacity(&self) -> u64 {
        self.layers.iter().fold(0, |sum, layer| sum.saturating_add(layer.capacity))
    }

    pub fn item_count(&self) -> u64 {
        self.layers.iter().fold(0, |sum, layer| sum.saturating_add(layer.items))
    }

    pub fn layer_count(&self) -> usize {
        self.layers.len()
    }

    pub fn expansion(&self) -> Option<u64> {
        Some(self.expansion).filter(|&expansion| expansion != 0)
    }

    #[inline]
    pub(crate) fn prefetch_layers(&self) {
        prefetch_whole(&self.layers[..]);
    }

    /// Starts loading the item's bits in the newest layer, which holds most items and takes the new ones.
    #[inline]
    pub(crate) fn prefetch(&self, item: &[u8]) {
        const MOST: usize = 12;
        if let Some(layer) = self.layers.last() {
            layer.places(xxh3_128(item)).take(MOST).for_each(|(at, _)| prefetch(&layer.bits[at]));
        }
    }

    #[inline]
    pub fn contains(&self, item: &[u8]) -> bool {
        self.has(xxh3_128(item))
    }

    #[inline]
    fn has(&self, hash: u128) -> bool {
        self.layers.iter().rev().any(|layer| layer.has(hash))
    }

    /// Says whether the item is new for certain.
    #[inline]
    pub fn add(&mut self, item: &[u8]) -> Result<bool, Refusal> {
        let hash = xxh3_128(item);
        if self.has(hash) {
            return Ok(false);
        }
        if let Some(full) = self.layers.last().filter(|layer| layer.items >= layer.capacity) {
            let capacity = full.capacity.saturating_mul(self.expansion().ok_or(Refusal::Full)?);
            let error_rate = self.error_rate * FIRST_LAYER_SHARE * 0.5_f64.powi(self.layers.len() as i32);
            self.layers.push(Layer::new(capacity, error_rate, MAX_BYTES - self.byte_len())?);
        }
        let layer = self.layers.last_mut().expect("a filter has a layer");
        layer.places(hash).for_each(|(at, mask)| layer.bits[at] |= mask);
        layer.items += 1;
        Ok(true)
    }

    /// Everything but the bits, as little-endian numbers of eight bytes.
    pub fn header(&self) -> Vec<u8> {
        let layers = self.layers.iter().flat_map(|it| [it.capacity, it.items, it.probes, it.bits.len() as u64]);
        let numbers = [FORMAT_VERSION, self.error_rate.to_bits(), self.expansion].into_iter().chain(layers);
        numbers.flat_map(u64::to_le_bytes).collect()
    }

    /// A filter with no bit set. `None` if the header is not one of ours, or is past the limits.
    pub fn from_header(header: &[u8]) -> Option<Self> {
        Self::from_parts(header, |len| Some(vec![0; len].into()))
    }

    /// The same, with each layer's bits from `next_bits`, which is told how many bytes they should take.
    pub fn from_parts(header: &[u8], mut next_bits: impl FnMut(usize) -> Option<Box<[u8]>>) -> Option<Self> {
        let (numbers, []) = header.as_chunks() else { return None };
        let numbers: Vec<_> = numbers.iter().map(|&number| u64::from_le_bytes(number)).collect();
        let (&[FORMAT_VERSION, error_rate, expansion], layers) = numbers.split_first_chunk()? else { return None };
        let ((layers @ [_, ..], []), error_rate) = (layers.as_chunks(), f64::from_bits(error_rate)) else {
            return None;
        };
        let is_sound = |&[capacity, _, probes, bytes]: &[u64; 4]| capacity > 0 && bytes > 0 && probes <= MAX_PROBES;
        let bytes = layers.iter().try_fold(0_u64, |sum, layer| sum.checked_add(layer[3]))?;
        let is_within_limits = bytes <= MAX_BYTES as u64 && layers.len() <= MAX_LAYERS;
        (error_rate > 0.0 && error_rate < 1.0 && is_within_limits && layers.iter().all(is_sound)).then_some(())?;
        let layer = |&[capacity, items, probes, bytes]: &[u64; 4]| {
            let bits = next_bits(bytes as usize).filter(|bits| bits.len() as u64 == bytes)?;
            Some(Layer { capacity, items, probes, bits })
        };
        let mut layers: Vec<_> = layers.iter().map(layer).collect::<Option<_>>()?;
        layers.shrink_to_fit();
        Some(Self { error_rate, expansion, layers })
    }

    /// The bytes of all the layers' bits.
    pub fn byte_len(&self) -> usize {
        self.layers.iter().map(|layer| layer.bits.len()).sum()
    }

    /// The bits from byte `offset` of all the layers to the end of that layer. `None` past the last.
    pub fn bits_from(&self, offset: usize) -> Option<&[u8]> {
        self.locate(offset).map(|(layer, at)| &self.layers[layer].bits[at..])
    }

    pub fn bits_from_mut(&mut self, offset: usize) -> Option<&mut [u8]> {
        self.locate(offset).map(|(layer, at)| &mut self.layers[layer].bits[at..])
    }

    fn locate(&self, mut offset: usize) -> Option<(usize, usize)> {
        let layer =
            self.layers.iter().position(|it| offset.checked_sub(it.bits.len()).map(|rest| offset = rest).is_none())?;
        Some((layer, offset))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_measured_error_rate_is_within_what_was_asked_for() {
        const TRIALS: u32 = 100_000;
        // Filled to the brim, grown through seven layers, and grown through twenty of one size.
        for (capacity, expansion, items) in [(5000, 0, 5000), (100, 2, 12_700), (300, 1, 6000_u32)] {
            for rate in [0.2, 0.01, 0.002] {
                let mut filter = Bloom::new(rate, capacity, expansion).unwrap();
                (0..items).for_each(|item| _ = filter.add(&item.to_le_bytes()).unwrap());
                assert!((0..items).all(|item| filter.contains(&item.to_le_bytes())));
                let wrong = (items..items + TRIALS).filter(|item| filter.contains(&item.to_le_bytes())).count();
                let measured = wrong as f64 / f64::from(TRIALS);
                assert!(measured <= rate && measured > rate / 4.0, "{measured} for {rate}, expansion {expansion}");
            }
        }
    }

    #[test]
    fn growth_ends_at_the_limits() {
        assert_eq!(Bloom::new(0.01, 1 << 40, 2).err(), Some(Refusal::TooLarge));
        assert_eq!(Bloom::new(f64::MIN_POSITIVE, 1, 2).err(), Some(Refusal::TooLarge));
        for (expansion, refusal) in [(0, Refusal::Full), (1, Refusal::TooLarge), (1 << 40, Refusal::TooLarge)] {
            let mut filter = Bloom::new(0.01, 1, expansion).unwrap();
            assert_eq!((0..1000_u32).find_map(|item| filter.add(&item.to_le_bytes()).err()), Some(refusal));
            assert!(Bloom::from_header(&filter.header()).is_some_and(|copy| copy.header() == filter.header()));
        }
    }
}

//! Places on the Earth, as Redis has them: a sphere, cut into a grid of 2^26 by 2^26 cells whose interleaved
//! coordinates are a sorted set's scores.

use std::ops::Range;

const BITS: u32 = 26;
const EARTH_RADIUS: f64 = 6_372_797.560_856;
/// Where Web Mercator maps end.
const MAX_LATITUDE: f64 = 85.051_128_78;
const MAX_LONGITUDE: f64 = 180.0;

/// In degrees.
#[derive(Clone, Copy, Debug, Default)]
pub struct Point {
    pub longitude: f64,
    pub latitude: f64,
}

/// In metres.
#[derive(Clone, Copy)]
pub enum Shape {
    Circle { radius: f64 },
    Box { width: f64, height: f64 },
}

/// Puts a zero above each of 32 bits.
fn spread(value: u32) -> u64 {
    let steps = [
        (16, 0x0000_ffff_0000_ffff),
        (8, 0x00ff_00ff_00ff_00ff),
        (4, 0x0f0f_0f0f_0f0f_0f0f),
        (2, 0x3333_3333_3333_3333),
        (1, 0x5555_5555_5555_5555),
    ];
    steps.into_iter().fold(value.into(), |bits: u64, (shift, mask)| (bits | bits << shift) & mask)
}

/// Keeps the even bits.
fn gather(bits: u64) -> u32 {
    let steps = [
        (1, 0x3333_3333_3333_3333),
        (2, 0x0f0f_0f0f_0f0f_0f0f),
        (4, 0x00ff_00ff_00ff_00ff),
        (8, 0x0000_ffff_0000_ffff),
        (16, 0xffff_ffff),
    ];
    steps.into_iter().fold(bits & 0x5555_5555_5555_5555, |bits, (shift, mask)| (bits | bits >> shift) & mask) as u32
}

fn interleave(column: u32, row: u32) -> u64 {
    spread(column) << 1 | spread(row)
}

/// Where a coordinate lies in a grid of 2^`bits` cells from `-max` to `max`.
fn to_grid(degrees: f64, max: f64, bits: u32) -> f64 {
    (degrees + max) / (2.0 * max) * f64::from(1u32 << bits)
}

impl Point {
    pub fn is_valid(self) -> bool {
        self.longitude.abs() <= MAX_LONGITUDE && self.latitude.abs() <= MAX_LATITUDE
    }

    pub fn score(self) -> u64 {
        self.code(MAX_LATITUDE)
    }

    fn code(self, max_latitude: f64) -> u64 {
        interleave(
            to_grid(self.longitude, MAX_LONGITUDE, BITS) as u32,
            to_grid(self.latitude, max_latitude, BITS) as u32,
        )
    }

    /// The middle of a score's cell.
    pub fn of_score(score: f64) -> Self {
        let middle = |cell: u32, max: f64| {
            let edge = |cell: f64| -max + cell / f64::from(1u32 << BITS) * (2.0 * max);
            ((edge(cell.into()) + edge(f64::from(cell) + 1.0)) / 2.0).clamp(-max, max)
        };
        let bits = score as u64;
        Self { longitude: middle(gather(bits >> 1), MAX_LONGITUDE), latitude: middle(gather(bits), MAX_LATITUDE) }
    }

    /// The standard geohash, whose grid reaches the poles. There are bits for ten of its eleven letters.
    pub fn geohash(self) -> [u8; 11] {
        const LETTERS: &[u8] = b"0123456789bcdefghjkmnpqrstuvwxyz";
        let code = self.code(90.0);
        std::array::from_fn(|at| {
            LETTERS[(2 * BITS as usize).checked_sub(5 * at + 5).map_or(0, |shift| code >> shift & 31) as usize]
        })
    }

    pub fn distance(self, other: Self) -> f64 {
        let east = ((other.longitude.to_radians() - self.longitude.to_radians()) / 2.0).sin();
        if east == 0.0 {
            return self.north_distance(other);
        }
        let (from, to) = (self.latitude.to_radians(), other.latitude.to_radians());
        let north = ((to - from) / 2.0).sin();
        2.0 * EARTH_RADIUS * (north * north + from.cos() * to.cos() * east * east).sqrt().asin()
    }

    fn north_distance(self, other: Self) -> f64 {
        EARTH_RADIUS * (other.latitude.to_radians() - self.latitude.to_radians()).abs()
    }
}

impl Shape {
    fn half_extent(self) -> (f64, f64) {
        match self {
            Self::Circle { radius } => (radius, radius),
            Self::Box { width, height } => (width / 2.0, height / 2.0),
        }
    }

    /// A test of whether a point is in the shape around `centre`, which gives its distance from there.
    pub fn filter(self, centre: Point) -> impl Fn(Point) -> Option<f64> {
        let ((half_width, half_height), (east, north)) = (self.half_extent(), self.reach(centre));
        move |point| {
            // Most points of a cell are ruled out without trigonometry.
            let apart = (point.longitude - centre.longitude).abs();
            if (point.latitude - centre.latitude).abs() > north || apart.min(360.0 - apart) > east {
                return None;
            }
            match self {
                Self::Circle { radius } => Some(centre.distance(point)).filter(|&distance| distance <= radius),
                Self::Box { .. } => {
                    let abreast = Point { longitude: centre.longitude, ..point };
                    let is_inside =
                        point.north_distance(centre) <= half_height && point.distance(abreast) <= half_width;
                    is_inside.then(|| centre.distance(point))
                }
            }
        }
    }

    /// Bounds, in degrees, on how far east and north of its centre the shape goes.
    fn reach(self, centre: Point) -> (f64, f64) {
        const MARGIN: f64 = 1.000_001;
        let (half_width, half_height) = self.half_extent();
        let north = (half_height / EARTH_RADIUS).to_degrees() * MARGIN;
        let narrowest = (centre.latitude.abs() + north).min(90.0).to_radians().cos();
        let sine = (half_width / EARTH_RADIUS / 2.0).min(1.0).sin() / narrowest;
        (if sine < 0.7 { 2.0 * sine.asin().to_degrees() * MARGIN } else { 360.0 }, north)
    }

    /// Ranges of scores that cover the shape: the centre's cell, then those of its eight neighbours that it touches.
    pub fn cover(self, centre: Point) -> Vec<Range<u64>> {
        /// Half the width of a Web Mercator map, in metres.
        const HALF_WORLD: f64 = 20_037_726.37;
        let ((half_width, half_height), (east, north)) = (self.half_extent(), self.reach(centre));
        let radius = if let Self::Circle { radius } = self { radius } else { half_width.hypot(half_height) };
        let near_pole = [66.0, 80.0].into_iter().filter(|&latitude| centre.latitude.abs() > latitude).count();
        let finest = ((HALF_WORLD / radius).log2().ceil() - 1.0 - near_pole as f64).clamp(1.0, BITS.into()) as u32;
        // The cell of the centre, and the first and the last that the shape touches.
        let cells = |degrees: f64, reach: f64, max: f64, bits| {
            [0.0, -reach, reach].map(|shift| to_grid(degrees + shift, max, bits).floor() as i64)
        };
        let grid = |bits| {
            [
                cells(centre.longitude, east, MAX_LONGITUDE, bits),
                cells(centre.latitude, north.min(360.0), MAX_LATITUDE, bits),
            ]
        };
        let bits = (2..=finest)
            .rev()
            .find(|&bits| grid(bits).iter().all(|[own, first, last]| own - first <= 1 && last - own <= 1));
        let (bits, mut ranges) = (bits.unwrap_or(1), Vec::new());
        let [columns, rows] = grid(bits);
        for (right, up) in [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)] {
            let (column, row) = (columns[0] + right, rows[0] + up);
            let cell = interleave(column.rem_euclid(1 << bits) as u32, row.clamp(0, (1 << bits) - 1) as u32);
            let range = cell << (2 * (BITS - bits))..(cell + 1) << (2 * (BITS - bits));
            if (columns[1]..=columns[2]).contains(&column)
                && (rows[1]..=rows[2]).contains(&row)
                && !ranges.contains(&range)
            {
                ranges.push(range);
            }
        }
        ranges
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_cover_and_the_quick_test_miss_no_point_of_a_circle() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..20_000 {
            let centre = Point { longitude: rng.random_range(-180.0..180.0), latitude: rng.random_range(-85.0..85.0) };
            let span = 10f64.powf(rng.random_range(-4.0..2.5));
            let longitude = (centre.longitude + rng.random_range(-span..span) + 540.0) % 360.0 - 180.0;
            let score =
                Point { longitude, latitude: (centre.latitude + rng.random_range(-span..span)).clamp(-85.0, 85.0) }
                    .score();
            let point = Point::of_score(score as f64);
            let shape = Shape::Circle { radius: centre.distance(point) };
            assert!(shape.cover(centre).iter().any(|range| range.contains(&score)), "{centre:?} {point:?}");
            assert!(shape.filter(centre)(point).is_some(), "{centre:?} {point:?}");
        }
    }
}

//! Makes requests from templates.

use clap::{Args, value_parser};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

/// `key:{k}` is then 16 bytes long.
const KEY_DIGITS: usize = 12;

#[derive(Args)]
pub struct Shape {
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u64).range(1..))]
    keys: u64,
    /// Takes the key numbers in turn, not at random.
    #[arg(long)]
    in_order: bool,
    /// Draws key number n about 1/n as often as the first, not evenly.
    #[arg(long, conflicts_with = "in_order")]
    zipf: bool,
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u64).range(1..))]
    range: u64,
    #[arg(long, default_value_t = 32)]
    value_size: usize,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Commands such as 'SET key:{k} {v}', mixed evenly. `{k}` is a key number below --keys, `{s}` is the same
    /// number again, `{r}` is a random number below --range, padded with zeros to one width, and `{v}` is --value-size
    /// bytes. Commands joined by ' ; ' are sent together, and count as one request.
    #[arg(required = true)]
    templates: Vec<String>,
}

/// An encoded request, and the offsets at which the numbers to write into it end.
#[derive(Default)]
struct Template {
    bytes: Vec<u8>,
    commands: u64,
    /// Each with whether it is a new number.
    key_ends: Vec<(usize, bool)>,
    random_ends: Vec<usize>,
}

impl Template {
    fn new(text: &str, value_size: usize, random_digits: usize) -> Self {
        let mut template = Self::default();
        for command in text.split(" ; ") {
            template.commands += 1;
            template.bytes.extend(format!("*{}\r\n", command.split(' ').count()).bytes());
            for word in command.split(' ') {
                // A control character marks where each number starts; the rest is room for its digits.
                let word = word
                    .replace("{v}", &"x".repeat(value_size))
                    .replace("{k}", &format!("{:0<KEY_DIGITS$}", '\u{1}'))
                    .replace("{r}", &format!("{:0<random_digits$}", '\u{2}'))
                    .replace("{s}", &format!("{:0<KEY_DIGITS$}", '\u{3}'));
                template.bytes.extend(format!("${}\r\n{word}\r\n", word.len()).bytes());
            }
        }
        for (offset, byte) in template.bytes.iter_mut().enumerate() {
            match byte {
                1 | 3 => template.key_ends.push((offset + KEY_DIGITS, *byte == 1)),
                2 => template.random_ends.push(offset + random_digits),
                _ => continue,
            }
            *byte = b'0';
        }
        template
    }
}

pub struct Requests {
    shape: Shape,
    templates: Vec<Template>,
    rng: SmallRng,
    made: u64,
}

impl Requests {
    pub fn new(shape: Shape) -> Self {
        let random_digits = (shape.range - 1).to_string().len();
        let templates =
            shape.templates.iter().map(|text| Template::new(text, shape.value_size, random_digits)).collect();
        Self { templates, rng: SmallRng::seed_from_u64(shape.seed), shape, made: 0 }
    }

    /// Returns how many replies the request will get.
    pub fn append_next(&mut self, out: &mut Vec<u8>) -> u64 {
        let template = &self.templates[self.rng.random_range(..self.templates.len())];
        let start = out.len();
        out.extend_from_slice(&template.bytes);
        let Shape { keys, range, in_order, zipf, .. } = self.shape;
        let mut key = 0;
        for &(end, is_new) in &template.key_ends {
            key = match (in_order, zipf) {
                _ if !is_new => key,
                (true, _) => self.made % keys,
                (_, true) => (keys as f64).powf(self.rng.random()) as u64,
                _ => self.rng.random_range(..keys),
            };
            overwrite_end(&mut out[..start + end], key);
        }
        for end in &template.random_ends {
            overwrite_end(&mut out[..start + end], self.rng.random_range(..range));
        }
        self.made += 1;
        template.commands
    }
}

fn overwrite_end(bytes: &mut [u8], number: u64) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number).as_bytes();
    let start = bytes.len() - digits.len();
    bytes[start..].copy_from_slice(digits);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fills_in_keys_randoms_and_values() {
        let templates = vec!["HSET key:{k} f{r} {v}".to_owned()];
        let mut requests =
            Requests::new(Shape { keys: 2, in_order: true, zipf: false, range: 1, value_size: 3, seed: 1, templates });
        let mut out = Vec::new();
        (0..3).for_each(|_| assert_eq!(requests.append_next(&mut out), 1));
        let expected =
            [0, 1, 0].map(|key| format!("*4\r\n$4\r\nHSET\r\n$16\r\nkey:{key:012}\r\n$2\r\nf0\r\n$3\r\nxxx\r\n"));
        assert_eq!(String::from_utf8(out).unwrap(), expected.concat());
    }

    #[test]
    fn joined_commands_can_share_a_key() {
        let templates = vec!["GET {k} ; DEL {s}".to_owned()];
        let shape = Shape { keys: 1 << 30, in_order: false, zipf: false, range: 1, value_size: 0, seed: 1, templates };
        let mut out = Vec::new();
        assert_eq!(Requests::new(shape).append_next(&mut out), 2);
        let (get, del) = str::from_utf8(&out).unwrap().split_at(out.len() / 2);
        assert_eq!(get.replace("GET", "DEL"), del);
    }
}

//! Places, kept as the members of a sorted set.

mod point;
mod search;

use point::Point;
use slotwise_proto::commands::GeoCommand;
use slotwise_proto::number::parse_f64;
use slotwise_store::collections::SortedSetRef;

use super::prelude::*;
use super::sorted_set::add::{Flags, add_scored};

pub fn handle(command: GeoCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    use GeoCommand::*;
    match command {
        GeoAdd => add(cx, args, out)?,
        GeoDist => distance(cx, args, out)?,
        GeoPos | GeoHash => {
            let set = SortedSetRef::open(cx.read(args.key(1)))?;
            out.array(args.len() - 2);
            for point in args.from(2).map(|member| set.score(member).map(Point::of_score)) {
                match point {
                    _ if command == GeoHash => out.bulk_or_null(point.map(Point::geohash)),
                    Some(point) => write_point(out, point),
                    None => out.null_array(),
                }
            }
        }
        _ => search::run(command, cx, args, out)?,
    }
    Ok(())
}

fn parse_point(longitude: &[u8], latitude: &[u8]) -> Outcome<Point> {
    let (longitude, latitude) = parse_f64(longitude).zip(parse_f64(latitude)).ok_or(CommandError::NotFloat)?;
    let invalid = || CommandError::InvalidPoint(format!("{longitude:.6},{latitude:.6}").into());
    Some(Point { longitude, latitude }).filter(|point| point.is_valid()).ok_or_else(invalid)
}

fn metres_per(unit: &[u8]) -> Outcome<f64> {
    match &*keyword(unit) {
        b"M" => Ok(1.0),
        b"KM" => Ok(1000.0),
        b"FT" => Ok(0.3048),
        b"MI" => Ok(1609.34),
        _ => Err(CommandError::UnknownUnit),
    }
}

fn write_point(out: &mut Reply, point: Point) {
    out.array(2);
    out.double(point.longitude);
    out.double(point.latitude);
}

fn write_distance(out: &mut Reply, distance: f64) {
    let units = (distance * 10_000.0).round_ties_even() as u64;
    // A leading 1 keeps the fraction's zeros, and then gives way to the point.
    let (mut whole, mut fraction) = (itoa::Buffer::new(), itoa::Buffer::new());
    out.bulk([whole.format(units / 10_000), ".", &fraction.format(10_000 + units % 10_000)[1..]].concat());
}

/// GEOADD is ZADD with each point turned into a score.
fn add(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (mut flags, mut start) = (Flags::default(), 2);
    for word in args.from(2).take_while(|word| word.len() == 2) {
        match &*keyword(word) {
            b"NX" => flags.only_new = true,
            b"XX" => flags.only_existing = true,
            b"CH" => flags.counts_changes = true,
            _ => break,
        }
        start += 1;
    }
    if !(args.len() - start).is_multiple_of(3) || (flags.only_new && flags.only_existing) {
        return Err(CommandError::Syntax);
    }
    let score_at = |at| Ok(parse_point(args.at(at), args.at(at + 1))?.score() as f64);
    add_scored(cx, args, flags, (start..args.len()).step_by(3), score_at, 2, out)
}

fn distance(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    if args.len() > 5 {
        return Err(CommandError::Syntax);
    }
    let unit = args.get(4).map_or(Ok(1.0), metres_per)?;
    let set = SortedSetRef::open(cx.read(args.key(1)))?;
    match set.score(args.at(2)).zip(set.score(args.at(3))) {
        Some((from, to)) => write_distance(out, Point::of_score(from).distance(Point::of_score(to)) / unit),
        None => out.null(),
    }
    Ok(())
}

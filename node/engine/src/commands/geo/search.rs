//! GEOSEARCH, GEORADIUS and their storing and read-only forms: one query, spelled in several ways.

use slotwise_proto::commands::GeoCommand::{self, *};
use slotwise_proto::number::parse_f64;
use slotwise_store::collections::{Builder, SortedSetRef};
use slotwise_store::{Key, Kind};

use super::point::{Point, Shape};
use super::{metres_per, parse_point, write_distance, write_point};
use crate::args::Options;
use crate::commands::collection::store;
use crate::commands::prelude::*;

#[derive(Default)]
struct Query<'a> {
    centre: Option<Point>,
    is_from_member: bool,
    /// With the metres in its unit.
    shape: Option<(Shape, f64)>,
    with_distance: bool,
    with_score: bool,
    with_point: bool,
    is_descending: Option<bool>,
    count: Option<usize>,
    takes_any: bool,
    target: Option<Key<'a>>,
    stores_distance: bool,
}

struct Hit<'a> {
    member: &'a [u8],
    score: f64,
    distance: f64,
}

fn length(options: &mut Options<'_>, name: &'static str) -> Outcome<f64> {
    parse_f64(options.value()?).ok_or(CommandError::NeedNumeric(name))
}

fn circle(options: &mut Options<'_>) -> Outcome<(Shape, f64)> {
    let radius = Some(length(options, "radius")?)
        .filter(|&radius| radius >= 0.0)
        .ok_or(CommandError::NegativeLength("radius"))?;
    metres_per(options.value()?).map(|unit| (Shape::Circle { radius: radius * unit }, unit))
}

fn rectangle(options: &mut Options<'_>) -> Outcome<(Shape, f64)> {
    let (width, height) = (length(options, "width")?, length(options, "height")?);
    if width < 0.0 || height < 0.0 {
        return Err(CommandError::NegativeLength("height or width"));
    }
    metres_per(options.value()?).map(|unit| (Shape::Box { width: width * unit, height: height * unit }, unit))
}

/// Any point will do for a missing key, which has no results.
fn point_of(set: SortedSetRef<'_>, member: &[u8]) -> Outcome<Point> {
    set.score(member).map(Point::of_score).or(set.is_empty().then(Point::default)).ok_or(CommandError::UnknownPlace)
}

impl<'a> Query<'a> {
    fn parse(command: GeoCommand, args: Args<'a>, set: SortedSetRef<'_>) -> Outcome<Self> {
        let (mut query, mut options) = (Self::default(), args.options(2));
        match command {
            GeoRadius | GeoRadiusRo => {
                query.centre = Some(parse_point(options.value()?, options.value()?)?);
                query.shape = Some(circle(&mut options)?);
            }
            GeoRadiusByMember | GeoRadiusByMemberRo if set.is_empty() => options = args.options(5),
            GeoRadiusByMember | GeoRadiusByMemberRo => {
                query.centre = Some(point_of(set, options.value()?)?);
                query.shape = Some(circle(&mut options)?);
            }
            GeoSearchStore => (query.target, options) = (Some(args.key(1)), args.options(3)),
            _ => {}
        }
        query.read_options(command, &mut options, set)?;

        if query.target.is_some() && (query.with_distance || query.with_score || query.with_point) {
            let storing = if command == GeoSearchStore { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
            return Err(CommandError::StoreWithDetails(storing));
        }
        let is_search = matches!(command, GeoSearch | GeoSearchStore);
        for (is_missing, which) in
            [(query.centre.is_none(), "FROMMEMBER or FROMLONLAT"), (query.shape.is_none(), "BYRADIUS and BYBOX")]
        {
            if is_search && is_missing {
                return Err(CommandError::quoting(
                    format_args!("ERR exactly one of {which} can be specified for "),
                    args.at(0),
                    "",
                ));
            }
        }
        if query.takes_any && query.count.is_none() { Err(CommandError::AnyWithoutCount) } else { Ok(query) }
    }

    fn read_options(&mut self, command: GeoCommand, options: &mut Options<'a>, set: SortedSetRef<'_>) -> Outcome {
        let is_search = matches!(command, GeoSearch | GeoSearchStore);
        while let Some(option) = options.next_keyword() {
            let is_box = self.shape.map(|(shape, _)| matches!(shape, Shape::Box { .. }));
            match (&*option, options.remaining()) {
                (b"WITHDIST", _) => self.with_distance = true,
                (b"WITHHASH", _) => self.with_score = true,
                (b"WITHCOORD", _) => self.with_point = true,
                (b"ANY", _) => self.takes_any = true,
                (order @ (b"ASC" | b"DESC"), _) => self.is_descending = Some(order == b"DESC"),
                (b"COUNT", 1..) => match options.integer()? {
                    count @ 1.. => self.count = Some(count as usize),
                    _ => return Err(CommandError::GeoCount),
                },
                (word @ (b"STORE" | b"STOREDIST"), 1..) if matches!(command, GeoRadius | GeoRadiusByMember) => {
                    (self.target, self.stores_distance) = (Some(Key::new(options.value()?)), word == b"STOREDIST");
                }
                (b"STOREDIST", _) if command == GeoSearchStore => self.stores_distance = true,
                (b"FROMMEMBER", 1..) if is_search && (self.centre.is_none() || self.is_from_member) => {
                    (self.centre, self.is_from_member) = (Some(point_of(set, options.value()?)?), true);
                }
                (b"FROMLONLAT", 2..) if is_search && !self.is_from_member => {
                    self.centre = Some(parse_point(options.value()?, options.value()?)?);
                }
                (b"BYRADIUS", 2..) if is_search && is_box != Some(true) => self.shape = Some(circle(options)?),
                (b"BYBOX", 3..) if is_search && is_box != Some(false) => self.shape = Some(rectangle(options)?),
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(())
    }

    fn search<'s>(&self, set: SortedSetRef<'s>) -> Vec<Hit<'s>> {
        let Some((centre, (shape, unit))) = self.centre.zip(self.shape) else { return Vec::new() };
        let (count, filter, mut hits) = (self.count.unwrap_or(usize::MAX), shape.filter(centre), Vec::new());
        let enough = if self.takes_any { count } else { usize::MAX };
        _ = shape.cover(centre).into_iter().try_for_each(|scores| {
            let [start, end] = [scores.start, scores.end].map(|bound| set.count_scores(|score| score < bound as f64));
            set.try_for_each(start..end, false, |member, score| {
                hits.extend(filter(Point::of_score(score)).map(|metres| Hit {
                    member,
                    score,
                    distance: metres / unit,
                }));
                if hits.len() < enough { Ok(()) } else { Err(()) }
            })
        });
        // A count alone means the nearest.
        if let Some(is_descending) = self.is_descending.or((self.count.is_some() && !self.takes_any).then_some(false)) {
            let order = |a: &Hit<'_>, b: &Hit<'_>| {
                if is_descending { b.distance.total_cmp(&a.distance) } else { a.distance.total_cmp(&b.distance) }
            };
            if count < hits.len() {
                hits.select_nth_unstable_by(count, order);
                hits.truncate(count);
            }
            hits.sort_by(order);
        }
        hits
    }

    fn write(&self, hit: &Hit<'_>, out: &mut Reply) {
        let details = usize::from(self.with_distance) + usize::from(self.with_score) + usize::from(self.with_point);
        if details > 0 {
            out.array(1 + details);
        }
        out.bulk(hit.member);
        if self.with_distance {
            write_distance(out, hit.distance);
        }
        if self.with_score {
            out.integer(hit.score as i64);
        }
        if self.with_point {
            write_point(out, Point::of_score(hit.score));
        }
    }
}

pub fn run(command: GeoCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let limits = cx.limits();
    let set = SortedSetRef::open(cx.read(args.key(if command == GeoSearchStore { 2 } else { 1 })))?;
    let query = Query::parse(command, args, set)?;
    let hits = query.search(set);
    let Some(target) = query.target else {
        out.array(hits.len());
        hits.iter().for_each(|hit| query.write(hit, out));
        return Ok(());
    };
    let mut builder = Builder::new(Kind::SortedSet, &limits);
    hits.iter().for_each(|hit| {
        builder.scored_member(hit.member, if query.stores_distance { hit.distance } else { hit.score })
    });
    let event = if command == GeoSearchStore { Event::GeoSearchStore } else { Event::GeoRadiusStore };
    store(cx, target, builder.finish().expect("the members come from one set"), event, out);
    Ok(())
}

//! Places, kept in sorted sets.

family! {
    enum GeoCommand in Id::Geo, Group::Geo;

    GeoAdd {
        name: "geoadd", arity: AtLeast(5), since: "3.2.0", complexity: "O(log N) a place",
        summary: "Adds places, or moves them.",
        syntax: "key [condition: NX | XX] [CH] <data: longitude:float latitude:float member>...",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => RW | UPDATE],
    }

    GeoDist {
        name: "geodist", arity: AtLeast(4), since: "3.2.0", complexity: "O(1)",
        summary: "Gives the distance between two places.",
        syntax: "key member1 member2 [unit: M | KM | FT | MI]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
    }

    GeoHash {
        name: "geohash", arity: AtLeast(2), since: "3.2.0", complexity: "O(1) a place",
        summary: "Gives the geohashes of places.",
        syntax: "key [member...]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
    }

    GeoPos {
        name: "geopos", arity: AtLeast(2), since: "3.2.0", complexity: "O(1) a place",
        summary: "Gives the longitudes and latitudes of places.",
        syntax: "key [member...]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
    }

    GeoRadius {
        name: "georadius", arity: AtLeast(6), since: "3.2.0", complexity: "O(log N + members nearby)",
        summary: "Gives or stores the places near a point.",
        syntax: "key longitude:float latitude:float radius:float <unit: M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [count-block: COUNT count:int [ANY]] [order: ASC | DESC] [store: STORE storekey:key | STOREDIST storedistkey:key]",
        flags: WRITE | DENY_OOM,
        keys: [
            At(1) => RO | ACCESS,
            AfterWord { word: "STORE", from: 6 } => OW | UPDATE,
            AfterWord { word: "STOREDIST", from: 6 } => OW | UPDATE,
        ],
        deprecated: { since: "6.2.0", instead: "GEOSEARCH or GEOSEARCHSTORE" },
    }

    GeoRadiusRo {
        name: "georadius_ro", arity: AtLeast(6), since: "3.2.10", complexity: "O(log N + members nearby)",
        summary: "Gives the places near a point.",
        syntax: "key longitude:float latitude:float radius:float <unit: M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [count-block: COUNT count:int [ANY]] [order: ASC | DESC]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
        deprecated: { since: "6.2.0", instead: "GEOSEARCH" },
    }

    GeoRadiusByMember {
        name: "georadiusbymember", arity: AtLeast(5), since: "3.2.0", complexity: "O(log N + members nearby)",
        summary: "Gives or stores the places near another.",
        syntax: "key member radius:float <unit: M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [count-block: COUNT count:int [ANY]] [order: ASC | DESC] [store: STORE storekey:key | STOREDIST storedistkey:key]",
        flags: WRITE | DENY_OOM,
        keys: [
            At(1) => RO | ACCESS,
            AfterWord { word: "STORE", from: 5 } => OW | UPDATE,
            AfterWord { word: "STOREDIST", from: 5 } => OW | UPDATE,
        ],
        deprecated: { since: "6.2.0", instead: "GEOSEARCH or GEOSEARCHSTORE" },
    }

    GeoRadiusByMemberRo {
        name: "georadiusbymember_ro", arity: AtLeast(5), since: "3.2.10", complexity: "O(log N + members nearby)",
        summary: "Gives the places near another.",
        syntax: "key member radius:float <unit: M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [count-block: COUNT count:int [ANY]] [order: ASC | DESC]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
        deprecated: { since: "6.2.0", instead: "GEOSEARCH" },
    }

    GeoSearch {
        name: "geosearch", arity: AtLeast(7), since: "6.2.0", complexity: "O(log N + members nearby)",
        summary: "Gives the places within a circle or a box.",
        syntax: "key <from: FROMMEMBER member | FROMLONLAT <fromlonlat: longitude:float latitude:float>> <by: <circle: BYRADIUS radius:float <unit: M | KM | FT | MI>> | <box: BYBOX width:float height:float <unit: M | KM | FT | MI>>> [order: ASC | DESC] [count-block: COUNT count:int [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
    }

    GeoSearchStore {
        name: "geosearchstore", arity: AtLeast(8), since: "6.2.0", complexity: "O(log N + members nearby)",
        summary: "Stores the places within a circle or a box.",
        syntax: "destination:key source:key <from: FROMMEMBER member | FROMLONLAT <fromlonlat: longitude:float latitude:float>> <by: <circle: BYRADIUS radius:float <unit: M | KM | FT | MI>> | <box: BYBOX width:float height:float <unit: M | KM | FT | MI>>> [order: ASC | DESC] [count-block: COUNT count:int [ANY]] [STOREDIST]",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => OW | UPDATE, At(2) => RO | ACCESS],
    }
}

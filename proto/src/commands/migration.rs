//! MIGRATE.

family! {
    enum MigrationCommand in Id::Migration, Group::Generic;

    Migrate {
        name: "migrate", arity: AtLeast(6), since: "2.6.0", complexity: "O(size of the values)",
        summary: "Moves keys to another server. Only writes to those keys wait for it.",
        syntax: "host port:int key destination-db:int timeout:int [COPY] [REPLACE] \
                 [authentication: AUTH password | AUTH2 <auth2: username password>] [KEYS keys:key...]",
        flags: WRITE,
        acl: DANGEROUS,
        keys: [MigrateKey => RW | ACCESS | DELETE, MigrateKeys => RW | ACCESS | DELETE | INCOMPLETE],
        tips: ["nondeterministic_output"],
    }
}

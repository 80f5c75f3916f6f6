//! Checks that the compiler makes. None of the code that they expand to is ever run.

pub fn any<T>() -> T {
    unreachable!("a pin is only compiled")
}

/// Each constant or function has this type.
macro_rules! typed {
    ($($item:path: $type:ty;)+) => {
        const _: fn() = || { $(let _: $type = $item;)+ };
    };
}

/// Each type meets the bounds before it.
macro_rules! implement {
    ($([$($bounds:tt)+] $($type:ty),+;)+) => {
        const _: fn() = || { $({
            fn meets<T: $($bounds)+>() {}
            $(meets::<$type>();)+
        })+ };
    };
}

/// Each struct has these public fields, and no other field unless `[..]` follows.
macro_rules! fields {
    ($($name:ident { $($field:ident: $type:ty),+ } $([$rest:tt])?;)+) => {
        const _: fn() = || { $(let _ = |$name { $($field,)+ $($rest)? }| { $(let _: $type = $field;)+ };)+ };
    };
}

/// Each enum has exactly these variants.
macro_rules! variants {
    ($($name:ident: $($variant:ident $(($($item:ty),+))? $({ $($field:ident: $type:ty),+ })?),+;)+) => {
        const _: fn() = || { $(
            $(let _: $name = $name::$variant $(($($crate::pins::any::<$item>()),+))?
                $({ $($field: $crate::pins::any::<$type>()),+ })?;)+
            let _ = |value: $name| match value { $($name::$variant { .. } => {})+ };
        )+ };
    };
}

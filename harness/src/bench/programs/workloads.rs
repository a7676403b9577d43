//! What each third-party program is made to do.
//!
//! Exports with one-letter names were minified. Each package's JavaScript gives their meaning.

use super::guest::{Guest, Import, Library};
use super::inputs::Inputs;
use crate::bench::command::Command;
use anyhow::{Result, ensure};

const fn plain(workload: fn(&mut Guest) -> Result<Vec<u8>>) -> Library {
    Library {
        memory: "memory",
        constructor: None,
        malloc: "malloc",
        imports: &[],
        workload,
    }
}

const fn wasm_bindgen(workload: fn(&mut Guest) -> Result<Vec<u8>>) -> Library {
    Library {
        malloc: "__wbindgen_malloc",
        ..plain(workload)
    }
}

pub(super) const ZSTD: Library = Library {
    memory: "f",
    constructor: Some("g"),
    malloc: "s",
    imports: &[("e", Import::ResizeHeap)],
    workload: |guest| {
        let (is_error, compress, decompress) = ("h", "m", "r");
        let text = guest.inputs.prose(3 << 20).into_bytes();
        let [plain, len] = guest.pass(&text)?;
        let (packed, unpacked) = (guest.malloc(len)?, guest.malloc(len)?);
        let mut output = Vec::new();
        for level in [1, 3, 9] {
            let size = guest.call(compress, &[packed, len, plain, len, level])?;
            guest.call_checked(is_error, &[size])?;
            let restored = guest.call(decompress, &[unpacked, len, packed, size])?;
            ensure!(
                guest.read(unpacked, restored)? == text,
                "the round trip fails"
            );
            output.extend(guest.read(packed, size)?);
        }
        Ok(output)
    },
};

pub(super) const LZ4: Library = wasm_bindgen(|guest| {
    let text = guest.inputs.prose(2 << 20).into_bytes();
    let result = guest.malloc(16)?;
    let mut convert = |name, input: &[u8]| {
        let [address, len] = guest.pass(input)?;
        guest.call(name, &[result, address, len])?;
        let output = guest.read_slice(result)?;
        guest.call(
            "__wbindgen_free",
            &[guest.read_u32(result)?, output.len() as u32],
        )?;
        anyhow::Ok(output)
    };
    let mut packed = Vec::new();
    for _ in 0..20 {
        packed = convert("compress", &text)?;
        ensure!(
            convert("decompress", &packed)? == text,
            "the round trip fails"
        );
    }
    Ok(packed)
});

pub(super) const LODEPNG: Library = Library {
    constructor: Some("_initialize"),
    ..plain(|guest| {
        let (width, height) = (800, 600);
        let image = guest.inputs.image(width, height);
        let ([pixels, len], out) = (guest.pass(&image)?, guest.malloc(12)?);
        guest.call_checked("lodepng_encode32", &[out, out + 4, pixels, width, height])?;
        let (png, size) = (guest.read_u32(out)?, guest.read_u32(out + 4)?);
        for _ in 0..4 {
            guest.call_checked("lodepng_decode32", &[out, out + 4, out + 8, png, size])?;
            ensure!(
                guest.read(guest.read_u32(out)?, len)? == image,
                "the round trip fails"
            );
        }
        guest.read(png, size)
    })
};

pub(super) const SHA256: Library = plain(|guest| hash(guest, 256, &[], 3500));
pub(super) const BLAKE3: Library = plain(|guest| hash(guest, 0, &[32], 8000));

fn hash(guest: &mut Guest, variant: u32, final_args: &[u32], blocks: u32) -> Result<Vec<u8>> {
    const BLOCK: usize = 16 << 10;
    let buffer = guest.call("Hash_GetBuffer", &[])?;
    guest.call("Hash_Init", &[variant])?;
    guest.write(buffer, &guest.inputs.prose(BLOCK).as_bytes()[..BLOCK])?;
    for _ in 0..blocks {
        guest.call("Hash_Update", &[BLOCK as u32])?;
    }
    guest.call("Hash_Final", final_args)?;
    guest.read(buffer, 32)
}

pub(super) const SCRYPT: Library = plain(|guest| {
    let (block_size, cost, lanes) = (8, 4096, 16);
    let (block, len) = (128 * block_size, 128 * block_size * lanes);
    let buffer = guest.call("Hash_GetBuffer", &[])?;
    guest.call_checked("Hash_SetMemorySize", &[len + block * (cost + 2)])?;
    guest.write(
        buffer,
        &guest.inputs.prose(len as usize).as_bytes()[..len as usize],
    )?;
    guest.call("scrypt", &[block_size, cost, lanes])?;
    guest.read(buffer, len)
});

pub(super) const RESIZE: Library = wasm_bindgen(|guest| {
    let (width, height, lanczos, premultiply, linear_light) = (1600, 1200, 3, 1, 1);
    let [pixels, len] = guest.pass(&guest.inputs.image(width, height))?;
    let result = guest.malloc(16)?;
    let args = [
        result,
        pixels,
        len,
        width,
        height,
        1000,
        750,
        lanczos,
        premultiply,
        linear_light,
    ];
    guest.call("resize", &args)?;
    guest.read_slice(result)
});

pub(super) const HQX: Library = wasm_bindgen(|guest| {
    let (width, height, factor) = (1000, 750, 3);
    let [pixels, _] = guest.pass(&guest.inputs.image(width, height))?;
    let result = guest.malloc(16)?;
    guest.call(
        "resize",
        &[result, pixels, width * height, width, height, factor],
    )?;
    guest.read(guest.read_u32(result)?, 4 * guest.read_u32(result + 4)?)
});

pub(super) const RNNOISE: Library = Library {
    memory: "c",
    constructor: Some("d"),
    malloc: "l",
    imports: &[("a", Import::ResizeHeap), ("b", Import::Memcpy)],
    workload: |guest| {
        const FRAME_BYTES: u32 = 480 * 4;
        let (create, process_frame) = ("h", "k");
        let sound = guest
            .inputs
            .sound(10 * 48_000)
            .flat_map(|sample| f32::from(sample).to_le_bytes());
        let [samples, len] = guest.pass(&sound.collect::<Vec<_>>())?;
        let state = guest.call(create, &[0])?;
        for frame in (samples..samples + len).step_by(FRAME_BYTES as usize) {
            guest.call(process_frame, &[state, frame, frame])?;
        }
        guest.read(samples, len)
    },
};

pub(super) const SPEEX: Library = Library {
    malloc: "C",
    workload: |guest| {
        let (init, process_interleaved) = ("e", "o");
        let (channels, frames, quality) = (2, 20 * 44_100, 5);
        let sound = guest
            .inputs
            .sound(channels * frames)
            .flat_map(i16::to_le_bytes);
        let [input, len] = guest.pass(&sound.collect::<Vec<_>>())?;
        let output = guest.malloc(2 * len)?;
        let [counts, _] = guest.pass([frames, 2 * frames].map(u32::to_le_bytes).as_flattened())?;
        let state = guest.call(init, &[channels, 44_100, 48_000, quality, 0])?;
        guest.call_checked(
            process_interleaved,
            &[state, input, counts, output, counts + 4],
        )?;
        guest.read(output, 2 * channels * guest.read_u32(counts + 4)?)
    },
    ..RNNOISE
};

pub(super) const SQLITE: Library = Library {
    constructor: Some("__wasm_call_ctors"),
    imports: &[
        ("emscripten_resize_heap", Import::ResizeHeap),
        ("environ_sizes_get", Import::Zero),
        ("environ_get", Import::Zero),
        ("emscripten_date_now", Import::Zero),
        ("__syscall_openat", Import::Denied),
    ],
    ..plain(|guest| {
        const ROW: u32 = 100;
        let out = guest.malloc(8)?;
        let name = guest.pass_c_string(":memory:")?;
        guest.call_checked("sqlite3_open", &[name, out])?;
        let database = guest.read_u32(out)?;
        let mut sql = guest.pass_c_string(guest.inputs.either(
            include_str!("scripts/orders.sql"),
            include_str!("scripts/training.sql"),
        ))?;
        let mut output = String::new();
        loop {
            guest.call_checked(
                "sqlite3_prepare_v2",
                &[database, sql, u32::MAX, out, out + 4],
            )?;
            let statement = guest.read_u32(out)?;
            if statement == 0 {
                return Ok(output.into_bytes());
            }
            sql = guest.read_u32(out + 4)?;
            while guest.call("sqlite3_step", &[statement])? == ROW {
                for column in 0..guest.call("sqlite3_column_count", &[statement])? {
                    let text = guest.call("sqlite3_column_text", &[statement, column])?;
                    output += &(guest.read_c_string(text)? + "\n");
                }
            }
            guest.call_checked("sqlite3_finalize", &[statement])?;
        }
    })
};

pub(super) const QUICKJS: Library = Library {
    constructor: Some("_initialize"),
    imports: &[
        ("clock_time_get", Import::Zero),
        ("random_get", Import::Zero),
    ],
    ..plain(|guest| {
        let script = guest.inputs.either(
            include_str!("scripts/mixed.js"),
            include_str!("scripts/training.js"),
        );
        guest.call_checked("qjs_init", &[])?;
        let (code, name) = (
            guest.pass_c_string(script)?,
            guest.pass_c_string("mixed.js")?,
        );
        let value = guest.call("qjs_eval", &[code, script.len() as u32, name, 0])?;
        guest.call_checked("qjs_is_exception", &[value])?;
        let text = guest.call("qjs_get_string", &[value])?;
        Ok(guest.read_c_string(text)?.into_bytes())
    })
};

pub(super) const DPRINT_JSON: Library =
    plain(|guest| dprint(guest, "input.json", &guest.inputs.json(1 << 20)));
pub(super) const DPRINT_MARKDOWN: Library =
    plain(|guest| dprint(guest, "input.md", &guest.inputs.markdown(2 << 20)));

fn dprint(guest: &mut Guest, path: &str, text: &str) -> Result<Vec<u8>> {
    const CONFIG: u32 = 1;
    const CHANGED: u32 = 1;
    let mut send = |text: &str, name, args: &[u32]| {
        let buffer = guest.call("clear_shared_bytes", &[text.len() as u32])?;
        guest.write(buffer, text.as_bytes())?;
        guest.call(name, args)
    };
    send(r#"{"global":{},"plugin":{}}"#, "register_config", &[CONFIG])?;
    send(path, "set_file_path", &[])?;
    ensure!(
        send(text, "format", &[CONFIG])? == CHANGED,
        "the text was not formatted"
    );
    let len = guest.call("get_formatted_text", &[])?;
    let buffer = guest.call("get_shared_bytes_ptr", &[])?;
    guest.read(buffer, len)
}

pub(super) fn esbuild(inputs: Inputs) -> Command {
    let args = ["esbuild", "--loader=ts", "--minify", "--target=es2017"];
    Command {
        args: args.map(String::from).into(),
        stdin: inputs.typescript(1 << 20).into_bytes(),
        read_only_dirs: Vec::new(),
    }
}

# shellcheck shell=bash
# What each library in C or C++ is made of. A recipe enters the library's folder, and sets its `sources`, its `flags`, and
# its `level` if the library's own build does not use -O2. The flags turn hand-written SIMD off.
# shellcheck disable=SC2034 # build.sh reads them.

recipe_libwebp() {
    enter libwebp
    # With a configuration, only the instruction sets that it names are used.
    printf '#define HAVE_BUILTIN_BSWAP%s 1\n' 16 32 64 >src/webp/config.h
    mapfile -t sources < <(printf '%s\n' src/{dec,dsp,enc,utils}/*.c sharpyuv/*.c | grep -Ev '_(mips.*|msa|neon|sse.*)\.c')
    flags=(-I. -Isrc -DHAVE_CONFIG_H)
}

recipe_opus() {
    enter opus
    mapfile -t sources < <(printf '%s\n' {src,celt,silk,silk/float}/*.c | grep -Ev 'demo|compare')
    flags=(-Iinclude -Icelt -Isilk -Isilk/float -DOPUS_BUILD -DVAR_ARRAYS -DHAVE_LRINT -DHAVE_LRINTF)
}

recipe_theora() {
    enter libogg
    { echo '#include <stdint.h>' && printf 'typedef %s_t ogg_%s_t;\n' {,u}int{16,32,64}{,}; } >include/ogg/config_types.h
    enter libtheora
    sources=(../libogg/src/bitwise.c lib/{analyze,bitpack,decinfo,decode,dequant,encfrag,encinfo,encode,enquant,fdct}.c
        lib/{fragment,huffdec,huffenc,idct,info,internal,mathops,mcenc,quant,rate,state,tokenize}.c)
    flags=(-Iinclude -I../libogg/include)
    level=-O3
}

recipe_kissfft() {
    enter kissfft
    sources=(kiss_fft.c kiss_fftr.c kiss_fftnd.c)
    flags=(-I.)
    level=-O3
}

recipe_xxhash() {
    enter xxhash
    sources=(xxhash.c)
    flags=(-I. -DXXH_VECTOR=0)
    level=-O3
}

recipe_eigen() {
    enter eigen3
    # The blocks of a product, and so the order of its sums, follow from the caches. These sizes are what Wasm gets.
    flags=(-isystem . -DEIGEN_DONT_VECTORIZE -DEIGEN_NO_CPUID -DEIGEN_DEFAULT_L1_CACHE_SIZE=16384
        -DEIGEN_DEFAULT_L2_CACHE_SIZE=524288 -DEIGEN_DEFAULT_L3_CACHE_SIZE=524288)
}

recipe_libsvm() {
    enter libsvm
    sources=(svm.cpp)
    flags=(-I.)
    level=-O3
}

recipe_rapidjson() {
    enter rapidjson
    # One member that is never used does not compile with clang 19.
    flags=(-isystem include -fdelayed-template-parsing)
}

recipe_stb() {
    enter libstb
    printf '#define STB_%s_IMPLEMENTATION\n#include "stb_%s.h"\n' \
        IMAGE image IMAGE_RESIZE image_resize IMAGE_WRITE image_write >implementation.c
    sources=(implementation.c)
    flags=(-isystem . -DSTBI_NO_SIMD -DSTBI_NO_STDIO -DSTBI_WRITE_NO_STDIO -DSTBI_NO_THREAD_LOCALS)
}

recipe_gsm() {
    enter libgsm
    sources=(src/{add,code,decode,long_term,lpc,preprocess,rpe,short_term,table}.c src/gsm_{create,decode,destroy,encode}.c)
    flags=(-Iinc -DSASR -DWAV49 -DNeedFunctionPrototypes=1)
}

recipe_samplerate() {
    enter libsamplerate
    sources=(src/*.c)
    flags=(-Iinclude -DPACKAGE='"libsamplerate"' -DVERSION='"0.2.2"' -DHAVE_STDBOOL_H -DCPU_CLIPS_{POSITIVE,NEGATIVE}"=0"
        -DENABLE_SINC_{FAST,MEDIUM}_CONVERTER)
}

recipe_pugixml() {
    enter pugixml
    sources=(src/pugixml.cpp)
    flags=(-Isrc -DPUGIXML_NO_EXCEPTIONS)
}

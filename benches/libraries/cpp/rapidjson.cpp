// Parses an indented catalogue into a document, adds up its prices, and writes it without the spaces.

#include "driver.h"
#include <rapidjson/document.h>
#include <rapidjson/prettywriter.h>
#include <string>

using namespace rapidjson;

constexpr int ITEMS = 2000;
static StringBuffer original, compact;
static double total;

static std::string sentence(int words) {
    std::string text = random_word();
    while (--words > 0)
        text.append(" ").append(random_word());
    return text;
}

void prepare() {
    PrettyWriter<StringBuffer> writer(original);
    writer.StartArray();
    for (int n = 0; n < ITEMS; n++) {
        writer.StartObject();
        writer.Key("id"), writer.Uint(random_below(100000000));
        writer.Key("name"), writer.String(sentence(3).c_str());
        writer.Key("description"), writer.String((sentence(5 + random_below(40)) + ".\n").c_str());
        writer.Key("price"), writer.Double(random_below(100000) / 100.0);
        writer.Key("available"), writer.Bool(random_below(4) > 0);
        writer.Key("tags"), writer.StartArray();
        for (int tags = random_below(6); tags > 0; tags--)
            writer.String(random_word());
        writer.EndArray();
        writer.Key("location"), writer.StartObject();
        writer.Key("latitude"), writer.Double(random_below(90000000) / 1e6);
        writer.Key("longitude"), writer.Double(random_below(180000000) / 1e6);
        writer.EndObject();
        writer.EndObject();
    }
    writer.EndArray();
}

void work() {
    Document document;
    REQUIRE(!document.Parse(original.GetString()).HasParseError());
    total = 0;
    for (const Value &item : document.GetArray())
        total += item["price"].GetDouble();
    compact.Clear();
    Writer<StringBuffer> writer(compact);
    REQUIRE(document.Accept(writer));
}

void digest() {
    absorb(&total, sizeof total);
    absorb(compact.GetString(), compact.GetSize());
}

"""The names of the months, as spreadsheets in the commonest languages write them."""

# ruff: noqa: RUF001

from service.reading.values.texts import unambiguous

_LANGUAGES = (
    "january february march april may june july august september october november december",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "januari februari maart april mei juni juli augustus september oktober november december",
    "januari februari mars april maj juni juli augusti september oktober november desember",
    "ocak şubat mart nisan mayıs haziran temmuz ağustos eylül ekim kasım aralık",
    "stycznia lutego marca kwietnia maja czerwca lipca sierpnia września października listopada "
    "grudnia",
    "январь февраль март апрель май июнь июль август сентябрь октябрь ноябрь декабрь",
    "января февраля марта апреля мая июня июля августа сентября октября ноября декабря",
)
# Each name, and its first three or four letters unless they begin two months, as "jui" does.
MONTHS: dict[str, int] = {"mrz": 3, "mrt": 3, "agu": 8, "agt": 8} | unambiguous(
    {
        (name[:length], number)
        for names in _LANGUAGES
        for number, name in enumerate(names.split(), 1)
        for length in (3, 4, len(name))
    }
)

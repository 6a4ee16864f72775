"""The everyday words by which a message shows what it needs, or takes back what was said before."""

import functools
import re

from crux_memory.recall.text import words

#: Greetings, thanks and reactions. A message of these alone needs no memory.
PLEASANTRIES = """
    hi hello hey hiya howdy yo morning afternoon evening night goodnight bye goodbye later soon cya see take care day
    thanks thank thx ty cheers appreciate appreciated much lot lots bunch many welcome worries problem np help helpful
    ok okay kk cool nice great good fine awesome amazing perfect excellent brilliant wonderful lovely sweet neat wow
    lol haha hahaha hehe lmao hmm hm oh ah aha oops well really got gotcha understood noted makes sense sounds fair
    enough right alright true indeed interesting funny going doing today sup up everyone friend mate man there talk
    hallo moin servus danke dankeschön vielen dank tschüss guten morgen tag abend gute nacht super prima gut klar
    hola gracias muchas adiós vale genial perfecto buenos buenas días tardes noches bien bonjour salut merci beaucoup
    bonsoir parfait revoir ciao grazie mille obrigado obrigada olá bedankt привет спасибо пока хорошо отлично понятно
    你好 您好 谢谢 多谢 再见 好的 好 嗯 哈哈 早上好 晚安 明白了 知道了 不错 太好了 辛苦了 收到
    ありがとう ありがとうございます こんにちは おはよう おやすみ 안녕하세요 감사합니다 고마워
"""
#: Words that only agree, refuse or point. What they mean is in the turns before them.
ASSENTS = """
    yes yeah yep yup sure please go ahead proceed absolutely definitely certainly nope nah let let's one first second
    third last other option ja bitte nein mach sí si favor hazlo oui non d'accord да нет давай 是的 对 可以 行 不 はい
"""

#: Words with which people take something back.
CHANGES = """
    instead anymore scratch nevermind correction oops undo reverse revert disregard changed switched swapped
    replaced cancel cancelled canceled rescheduled postponed quit stopped relocated upgraded lowered
    doch eigentlich stattdessen warte geändert gewechselt umgezogen abgesagt verschoben realidad espera cambié cambiamos
    mudé mudamos finalement plutôt attends changé déménagé invece aspetta cambiato передумал передумала переехали
    变了 改成 改为 换成 换了 算了 其实 等等 取消 不再 搬到 搬家 やっぱり 変更 引っ越
"""

#: Words that do so only in the phrases below: "keep it up" and "I can't wait" take nothing back.
CHANGES_IN_A_PHRASE = "actually wait longer mind mistake meant update moved raised second rather keep"
CHANGE_PHRASE = re.compile(
    r"(?:^|[.,!;]|\b(?:no|oh|but|hmm|ok))\s*(?:wait|actually)\b"
    r"|actually(?:\W*$|[,.]| (?:\w+n't|not?|never|prefer|want)\b)"
    r"|(?:it's|is|was|are) actually|no longer|any longer|never mind|(?:my|our) mind\b(?! (?:off|and))|[mb]y mistake"
    r"|\bi meant|\bupdate\s*[:,-]|updated? (?:my|our|the|it|that|to)\b|\bmov(?:ed|ing)\b(?! on\b)|\braised\b"
    r"|second thought|(?:'d|would) rather|\bkeep (?:it|that|them|my|our|the)\b(?! (?:\w+ )?(?:up|going|in mind))"
)

#: A question that asks for something to be done, as "Can you cancel that instead?" does.
REQUEST = re.compile(r"\b(?:can|could|would|will|shall) (?:you|we|i)\b|^\W*(?:actually|wait)|instead|[吗吧]")

#: What a question is about, and the words with which people tell of a change in that, sharing none with the question.
_TOPICS = {
    "live home address city town based reside flat apartment house wohne wohnen vivo habite 住": (
        "moved relocated settled emigrated resettled home umgezogen mudé mudamos déménagé 搬"
    ),
    "work job employer company career role position boss arbeite trabajo travaille 工作 公司": (
        "quit resigned retired fired laid hired joined promoted left started job offer gekündigt 辞职 跳槽 入职"
    ),
    "drive car own phone laptop computer bike use": "sold traded bought swapped switched replaced upgraded 换了 买了",
    "married wife husband partner girlfriend boyfriend dating single": (
        "divorced separated split broke engaged married wedding 离婚 分手 结婚"
    ),
    "eat diet food drink meat vegetarian vegan coffee smoke": "gave quit stopped vegetarian vegan cut 戒",
    "meeting appointment flight trip booking reservation deadline due": (
        "rescheduled postponed pushed moved cancelled rebooked delayed 推迟 改期"
    ),
    "train training play practise practice sport hobby study studying learn learning course": (
        "gave quit stopped dropped withdrew injured finished graduated switched 放弃 毕业"
    ),
    "dose dosage medication medicine pills mg rent salary price budget pay much": (
        "bumped increased raised doubled reduced decreased lowered halved cut dropped 涨 降"
    ),
    "name called": "renamed go",
}

#: Openings that speak of the writer, and are only a way to ask.
ASKING = re.compile(
    r"\bi(?: would|'d|’d)? (?:just )?(?:want|need|like|love)(?:ed)? to (?:know|understand|learn|ask)"
    r"|\bi(?: was| am|'m|’m)? (?:just )?(?:wonder|curious)\w*|\bi have a (?:\w+ )?question|\b(?:can|may) i ask"
)
#: The message is about its writer, about what has passed between the two, or asks for something to suit them.
PERSONAL = re.compile(
    r"\b(?:my|mine|our|ours|we|us|myself|i'm|i've|i'd|i'll|i’m|i’ve|i’d|(?:did|have|had|was|am|should|shall|will) i"
    r"|(?:what|where|when|who|which|whom|why|often|much|many|long)\b[^.?!]{0,30}\bdo i|(?<!how do )(?<!how can )i"
    r"|did you|you (?:\w+ed|said|told|gave|wrote|made)|remind|remember|recall|recommend\w*|suggest\w*"
    r"|(?<!tell )(?<!give )(?<!show )(?<!help )(?<!teach )(?<!write )me"
    r"|earlier|previous\w*|last time|again|so far|let['’]s|next step|what['’]s next"
    r"|ich|mein\w*|wir|unser\w*|mi|mis|yo|nuestr\w+|je|mon|ma|mes|nous|notre|mio|mia|meu|minha|ik|mijn"
    r"|я|мой|моя|моё|мои|мне|меня|мы|наш\w*)\b|[我私僕]|推荐|上次|之前|记得|[내제] |나는|저는"
)
#: The message asks to pick the conversation up again.
RESUMING = re.compile(
    r"\b(?:le(?:ave|ft) (?:it |things )?off|where (?:were|was|had) (?:we|i)|where did we (?:stop|get|end|finish)"
    r"|catch me up|up to speed|pick (?:\w+ )?(?:back )?up|carry on|continue|resume|recap"
    r"|what (?:were|did|have) we (?:been )?(?:last |just )?(?:talk|discuss|do|work|cover|chat|say|up)\w*"
    r"|last (?:time|conversation|chat|session)|previous (?:conversation|chat|session)"
    r"|wo waren wir|stehen ?geblieben|d[oó]nde (?:lo dejamos|nos quedamos|estábamos)|où en (?:étions|était))"
    r"|(?:我们|咱们|上次|之前|刚才){0,3}(?:[说聊做讲]到哪[儿里]?|[说聊]了?些?什么|继续)|どこまで"
)
#: The message points back at the turns before it.
POINTING = re.compile(
    r"^\W*(?:and|but|also|or|so|then|what about|how about|why|und|y|et)\b"
    r"|\b(?:it|that|those|these|them|they|he|she|him|her|his|its|one|ones|there|same|instead|too|else|more|other|above"
    r"|das|dies\w*|eso|esto|ça|cela|это)\b|[那这它他她]|それ"
)
#: What `NO_ANSWER` cannot match without, in ASCII text. They are much quicker to look for.
DENIALS = ("n't", "not", "no ", "never", "unable", "ne sais")
#: The assistant says that it does not know. Recalling that would only teach it to say so again.
NO_ANSWER = re.compile(
    r"\b(?:i(?:'m| am)? (?:\w+ )?(?:don't|do not|can't|cannot|couldn't|could not|unable to) (?:\w+ )?"
    r"(?:know|have|recall|remember|find|see|tell)|i'm not (?:sure|aware|certain)|(?:have|has|there's|is) no "
    r"(?:idea|record|information|memory|way)|no idea|you (?:haven't|have not|didn't|never) (?:\w+ )?"
    r"(?:t[eo]l[ld]|mention|share|sa[iy]|give)\w*|weiß (?:ich )?(?:\w+ )?nicht|no (?:lo )?sé|ne sais pas|не знаю)"
    r"|不知道|不记得|不清楚|わかりません"
)


@functools.cache
def terms_of(text: str) -> frozenset[int]:
    """The terms of some cues. In a script without spaces, a cue is its last pair of characters."""
    found: set[int] = set()
    for word in words.split(text):
        terms = words.terms([word])
        found.update(terms[-1:] if words.is_unspaced(word) else terms)
    return frozenset(found)


def change_terms() -> frozenset[int]:
    return terms_of(f"{CHANGES} {CHANGES_IN_A_PHRASE}")


def changes_of_topic(terms: set[int]) -> set[int]:
    """The terms that tell of a change in what `terms` are about."""
    return {term for topic, changes in _TOPICS.items() if terms & terms_of(topic) for term in terms_of(changes)}

"""Stop words: words that are not indexed, because they do not indicate a text's topic."""

ENGLISH = """
    a about again also am an and any anybody anyone anything are aren as at be because been being
    both but by can cannot could couldn d did didn do does doesn doing don each either else even
    ever for from had hadn has hasn have haven having he her here hers him his how however i if
    in into is isn it its itself just ll m may me might much must my myself of on onto or our ours
    quite rather re really s shall she should shouldn so some somebody someone something such t
    than that the their theirs them themselves then there these they this those though to too us
    ve very was wasn we were weren what whatever when where whether which while who whom whose why
    will with won would wouldn yet you your yours
"""

# Words that also occur in English (die, man, son, pour, con) are omitted. Accents are removed.
GERMAN = """
    aber auch auf aus bei bitte damit danke dann das dass dem den der des diese diesem diesen
    dieser dieses doch dort du durch ein eine einem einen einer eines es fur gibt habe haben hallo
    hier ich ihr ihre ihren im ist jemand kann kannst konnen konnte mein meine meinem meinen
    meiner meines mich mit muss mussen nach noch oder schon sein seine sich sie sind soll sollte
    und uns unser unsere unserem unseren unserer vom von wann warum weil welche welchem welchen
    welcher welches wenn wer werden wie wieso wir wird wo woran wurde wurden zu zum zur
"""
FRENCH = """
    au aux avec avez avons bonjour ce cela ces cet cette chez dans de dois doit donc elle elles en
    est et etre faire faut il ils je la le les leur leurs mais merci mes mon notre nous ou peut
    peuvent peux pourquoi puis qu quand que quel quelle quelles quels qui quoi sont suis sur tres
    tu un une vos votre vous
"""
SPANISH = """
    alguien como cual cuales cuando desde donde esta estan estas este esto estos gracias hacer
    hago hola las muy nuestra nuestras nuestro nuestros pero podemos por porque puede pueden puedo
    quien quiero sobre tengo tiene una unas yo
"""
KOREAN = "어떻게 무엇 무엇인가요 방법 방법을 왜 하나요 합니까 있나요 알려 알려주세요 주세요"

# Words that introduce a question ("I need a way to make…") but are not its topic.
QUESTION_WORDS = """
    actually get gets getting got know let made make makes making need needed needs possible tell
    thing things tried try trying want wanted wants way
"""
GREETINGS = "cheers folks hello hey hi please pls sorry thank thanks"

STOP_WORDS = frozenset(
    f"{ENGLISH} {GERMAN} {FRENCH} {SPANISH} {KOREAN} {QUESTION_WORDS} {GREETINGS}".split()
)

# These are removed from inside a query's runs of Chinese, Japanese and Thai characters.
CHINESE = """
    如何 怎么 怎麼 怎样 怎樣 怎么办 怎麼辦 什么 什麼 为什么 為什麼 哪里 哪裡 请问 請問 可以 是否
    我们 我們 这个 這個 一个 一個 一下 需要 应该 應該 谢谢 謝謝
"""
JAPANESE = "方法 場合 出来"
THAI = "อย่างไร ยังไง อะไร ได้ไหม ครับ ค่ะ วิธี การ"
UNSPACED_STOP_WORDS = frozenset(f"{CHINESE} {JAPANESE} {THAI}".split())
CHINESE_PARTICLES = "的了吗嗎呢吧我你是把被"
# Japanese verbs and pronouns that introduce a question. They are removed only if they stand alone.
JAPANESE_CHARACTERS = frozenset("教何私下願知思")

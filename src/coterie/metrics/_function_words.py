# ruff: noqa: RUF001
"""Function words (stop words) of some common languages. They say nothing about a text's topic."""

_BY_LANGUAGE = {
    "English": """a about above across after again against all almost along already also although
        always am among an and another any anyone anything are around as at away be because been
        before being below between both but by can could did do does doing done down during each eg
        either else enough especially etc even ever every few for from get gets getting got had has
        have having he her here hers herself him himself his how however i ie if in into is it its
        itself just less let lot many may me might more most much must my myself neither nor now of
        off often on once one ones only onto or other others our ours out over own per quite rather
        really rt same shall she should since so some someone something still such than that the
        their theirs them themselves then there these they thing things this those though through
        thus to too toward towards under until up upon us use used uses using usually very via was
        we well were what when where whether which while who whom whose why will with within would
        yet you your yours yourself im ive""",
    "Dutch": """aan al alle als ben bij dan dat de deze die dit door dus een en er had heb hebben
        heeft heel het hij hoe hun ik in is je kan maar me meer met mij mijn na naar nog nu of om
        ons ook op over te toch tot u uit van veel voor waren was wat we wel werd wij wordt ze zeer
        zich zij zijn zo zou""",
    "French": """à ai alors au aussi aux avait avec avoir bien car ce cela ces cet cette ça chez
        comme dans de des donc du elle elles en encore est et été était être faire fait il ils je la
        le les leur leurs lui ma mais me même mes moi mon ne nos notre nous on ont ou où par peu
        peut plus pour quand que qui sa se ses si son sont suis sur te tous tout toute très tu un
        une vos votre vous""",
    "German": """aber alle allem allen alles als also am an andere anderen auch auf aus bei beim
        bin bis bist da dabei damit dann das dass daß dazu dein deine dem den denn der des dich die
        dies diese diesem diesen dieser dieses dir doch du durch ein eine einem einen einer eines er
        es etwas für ganz gibt habe haben hast hat hatte hier ich ihm ihn ihnen ihr ihre ihren ihrer
        im immer in ins ist ja jede jeder jetzt kann können mal man mehr mein meine meinen meiner
        mich mir mit muss muß nach nichts noch nun nur ob oder schon sehr sei sein seine seinem
        seinen seiner selbst sich sie sind so soll sondern über um und uns unter viel vom von vor
        war waren was weil wenn wer werden wie wieder will wir wird wo wurde würde zu zum zur""",
    "Italian": """ad agli ai al alla alle anche che chi ci come con cui da dal dalla degli dei del
        della delle di dopo ed era essere gli ha hanno ho il in io la le lei lo loro lui ma mi mia
        mio molto nel nella noi per perché più poi quando quello questa questo se si sia solo sono
        stato su sua sul sulla suo ti tra tutti tutto un una uno""",
    "Portuguese": """ao aos as às até com como da das de depois do dos ela ele eles em entre era
        essa esse esta está este eu foi há isso já mais mas me mesmo meu minha muito na nas no nos
        num numa os ou para pela pelo por porque pra quando que se ser seu só sua são também tem ter
        um uma você""",
    "Russian": """без бы был была были было быть вам вас ваш ведь во вот все всё всегда всего всех
        вы где да даже для до его ее её ей ему если есть еще ещё же за из или им их как когда кого
        которая которое которые который которых кто ли лишь меня мне мой может можно мы на над нас
        него нее ней нет ни них но ну об один он она они оно от очень по под потому при раз свои
        свой свою себе себя со так такой там тебе тебя тем то того тоже только том тот ты уже чем
        чего что чтобы эта эти это этого этом этот в и к о с у я а""",
    "Spanish": """al algo como con cual cuando de del desde donde el él ella ellos en entre era es
        esa ese eso esta está están este esto fue ha han hasta hay he la las le les lo los más me mi
        mis mucho muy nos para pero por porque que qué se ser si sí sobre solo son su sus también te
        tiene todo todos tu un una uno ya yo""",
}
FUNCTION_WORDS = {name: frozenset(words.split()) for name, words in _BY_LANGUAGE.items()}

# These are no topic by themselves, but they reverse the next word, as in "no damage".
_NEGATIONS = """no not never without cannot can't couldn't didn't doesn't don't hasn't haven't isn't
    aren't wasn't weren't won't wouldn't shouldn't didnt doesnt dont niet geen pas nicht kein keine
    keinen ohne non não не"""
NEGATIONS = frozenset(_NEGATIONS.split())

# Chinese particles and pronouns, which are rarely part of a longer word.
FUNCTION_CHARACTERS = "的了是我你他她它们們这這那很也就都而及吗嗎呢吧啊呀在和与與又还還个個之把被"
